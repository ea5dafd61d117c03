"""What every check of one request is given. Nothing in it changes while they run.

`links`, `turns` and `fresh_tools` leave out what has passed before (see `checkpoints`).
"""

from dataclasses import dataclass
from functools import cached_property

from ..api.blocks import SERVER_CALLS, blocks_of, is_server_result
from ..api.conversation.files import Files
from ..api.conversation.history import History, PlacedBlock, Turn, turns_of
from ..api.conversation.request import Request
from ..api.values import Json, as_dict
from .echo.ledger import GivenReply, Ledger


@dataclass(frozen=True)
class Context:
    request: Request
    ledger: Ledger
    links: list[History]
    turns: list[Turn]
    fresh_tools: list[Json]
    answers: GivenReply | None  # the reply that the last assistant turn came from
    resigned: set[str]  # paths of blocks whose signature is not the one that was sent
    strict_models: bool
    files: Files

    @property
    def sent(self) -> list[History]:
        """`links`, less those that a thread holds: the API does not validate its own copy."""
        return self.links[max(0, len(self.links) - (self.request.history.length - self.request.first_sent)) :]

    @cached_property
    def all_turns(self) -> list[Turn]:
        return turns_of(self.request.history.links())

    def placed_blocks(self, kind: str) -> list[PlacedBlock]:
        return [
            PlacedBlock(link, position, block)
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
                path = PlacedBlock(link, position, block).path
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
        last = turn.placed_blocks[-1].block
        return not (last["type"] in SERVER_CALLS or last["type"] == "compaction" or is_server_result(last))
