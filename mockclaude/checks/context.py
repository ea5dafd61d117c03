"""What the checks of one request share.

A request repeats the whole conversation, most of which has passed before. Checks look at the fresh part only: the
messages not yet passed under the same conditions, and never less than the last assistant turn.
"""

from functools import cached_property

from ..api.blocks import SERVER_CALLS, blocks_of, is_server_result
from ..api.history import History, Spot, Turn, turns_of
from ..api.request import Request
from ..api.threads import Thread
from ..api.values import Json, as_dict
from .ledger import Issued, Ledger


class Context:
    def __init__(
        self, request: Request, ledger: Ledger, thread: Thread | None = None, strict_models: bool = False
    ) -> None:
        self.request = request
        self.ledger = ledger
        self.thread = thread
        self.strict_models = strict_models
        headers = request.headers
        self._tool_conditions = (ledger.identity, request.model_name, headers.get("anthropic-version"), request.betas)
        kind = (request.counting, request.first_sent > 0)  # some checks skip a count, or a thread's stored messages
        self._conditions = (self._tool_conditions, request.system.digest, request.tools.digest, kind)
        self.fresh_tools = request.tools.items if request.tools.settled != self._tool_conditions else []
        self.links = self._fresh_links()
        # Less those that a thread holds: the API does not validate its own copy.
        self.sent = self.links[max(0, len(self.links) - (request.history.length - request.first_sent)) :]
        self.turns = turns_of(self.links)

        self.answers: Issued | None = None  # the reply that the last assistant turn came from
        self.resigned: set[str] = set()  # paths of blocks whose signature is not the one that was sent
        self.transformations: list[Json] = []
        self.dropped: set[str] = set()  # signatures of the blocks that the API leaves unread
        self.unbound: set[str] = set()  # those of them that failed the prefix check

    def _fresh_links(self) -> list[History]:
        found: list[History] = []
        role = ""
        for link in self.request.history.backwards():
            opens_a_turn = role == "assistant" and link.message.role == "user"
            if opens_a_turn and link.settled == self._conditions:
                break
            found.append(link)
            role = link.message.role if link.message.blocks else ""
        return found[::-1]

    def settle(self) -> None:
        self.request.tools.settled = self._tool_conditions
        for link in self.links:
            link.settled = self._conditions

    @cached_property
    def all_turns(self) -> list[Turn]:
        return turns_of(self.request.history.links())

    def spots(self, kind: str) -> list[Spot]:
        return [
            Spot(link, position, block)
            for link in self.sent
            if kind in link.message.features
            for position, block in enumerate(link.message.blocks)
            if block["type"] == kind
        ]

    def with_nested(self, kind: str, links: list[History] | None = None) -> list[tuple[str, Json]]:
        """Blocks of one type with their paths, those inside tool results included."""
        found = []
        for link in self.sent if links is None else links:
            for position, block in enumerate(link.message.blocks if kind in link.message.features else ()):
                path = Spot(link, position, block).path
                if block["type"] == kind:
                    found.append((path, block))
                elif block["type"] == "tool_result":
                    inner = enumerate(blocks_of(block.get("content")))
                    found += [(f"{path}.tool_result.content.{m}", part) for m, part in inner if part["type"] == kind]
        return found

    @property
    def final_assistant_turn(self) -> Turn | None:
        return self.turns[-1] if self.turns and self.turns[-1].role == "assistant" else None

    @property
    def is_prefill(self) -> bool:
        """Whether the request ends on an assistant turn that is not one of the API's own continuations."""
        turn, fields = self.final_assistant_turn, self.request.fields
        if turn is None or fields.get("fallback_credit_token") or as_dict(fields.get("resumption")).get("token"):
            return False
        if fields.get("compaction") or (self.answers and self.answers.stop_reason in ("pause_turn", "compaction")):
            return False
        last = turn.spots[-1].block
        return not (last["type"] in SERVER_CALLS or last["type"] == "compaction" or is_server_result(last))
