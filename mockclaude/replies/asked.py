"""A request as `when` sees it, and whether a scripted reply is meant for it."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from ..api.blocks import blocks_of, text_of
from ..clients.context import own_parts
from ..clients.recognition import side_request, sub_agent_id
from ..common.values import Json, as_dict, as_list, as_str
from ..conversation.request import Request
from ..journal.journal import Journal
from ..journal.received import ReceivedRequest
from .agent_steps import launched_with
from .script import Reply, Step, When, demands


class Asked(dict[str, Iterable[str]]):
    """The texts of each subject, read when first wanted. "" is the default subject."""

    def __init__(self, request: Request, received: ReceivedRequest, journal: Journal) -> None:
        self.request, self.received, self._journal = request, received, journal
        last = request.last_turn()
        self.side = side_request(request.system.blocks, last[-1].message.blocks if last else [])
        self.by_sub_agent = bool(sub_agent_id(request.headers))

    def __missing__(self, subject: str) -> Iterable[str]:
        return self.setdefault(subject, _SUBJECTS[subject](self))

    def fits(self, when: When | None) -> bool:
        if callable(when):
            return bool(when(self.received))
        return all(_holds(self[subject], wanted) for subject, wanted in demands(when).items())

    def is_singled_out_by(self, when: When | None) -> bool:
        """A side request quotes the user and may repeat the main agent's tools, so to fit it is not to ask for it."""
        if when is None or not self.fits(when):
            return False
        if self.side is None or callable(when):
            return True
        own_words = re.findall(self.side.own_words, self.request.user_text())
        telling = ("side", "system", "model") if self.side.system else ("side",)
        return any(
            subject in telling or (subject in ("", "user") and _overlaps(own_words, wanted))
            for subject, wanted in demands(when).items()
        )

    def is_answered_by(self, step: Step) -> bool:
        """Whether a reply with no `when` says what only this side request wants to hear."""
        blocks = blocks_in(step)
        is_text = step.when is None and all(block["type"] in ("text", "thinking") for block in blocks)
        return bool(self.side and is_text and re.search(self.side.meant_for_it, text_of(blocks)))

    def is_launched_by(self, block: Json) -> bool:
        return launched_with(block) == self._first_words != ""

    @cached_property
    def _first_words(self) -> str:
        return "".join(text_of(own_parts(link.message.blocks)) for link in self.request.history.links()[:1]).strip()

    def sub_agent_names(self) -> list[str]:
        """Its type and its description, which only the call that launched it holds."""
        if not self.by_sub_agent:
            return []
        for entry in reversed(self._journal.entries):
            for block in map(as_dict, as_list(as_dict(entry.record.response).get("content"))):
                if self.is_launched_by(block):
                    return [as_str(block["input"].get(key)) for key in ("subagent_type", "description")]
        return [""]


def blocks_in(step: Step) -> list[Json]:
    """Those that are known before the reply is given."""
    return step.script.content if isinstance(step.script, Reply) and not callable(step.script.content) else []


def _holds(texts: Iterable[str], wanted: str | re.Pattern[str]) -> bool:
    return any(wanted in text if isinstance(wanted, str) else wanted.search(text) for text in texts)


def _overlaps(texts: list[str], wanted: str | re.Pattern[str]) -> bool:
    return _holds(texts, wanted) or (isinstance(wanted, str) and any(text in wanted for text in texts))


_SUBJECTS: dict[str, Callable[[Asked], Iterable[str]]] = {
    "": lambda asked: [*asked["user"], *asked["tool_result"]],
    "user": lambda asked: [asked.request.user_text()],
    "system": lambda asked: [text_of(asked.request.system.blocks)],
    "model": lambda asked: [asked.request.model_name],
    "tool": lambda asked: asked.request.declared_tools(),
    "tool_result": lambda asked: [
        text_of(own_parts(blocks_of(result.get("content")))) for result in asked.request.tool_results()
    ],
    " as sent": lambda asked: [*asked["user as sent"], *asked["tool_result as sent"]],
    "user as sent": lambda asked: [text_of(asked.request.turn_start().message.blocks)],
    "tool_result as sent": lambda asked: [text_of(result.get("content")) for result in asked.request.tool_results()],
    "header": lambda asked: [f"{name}: {value}" for name, value in asked.received.headers.items()],
    "context": lambda asked: asked.request.latest_context(),
    "agent": Asked.sub_agent_names,
    "side": lambda asked: [asked.side.name] if asked.side else [],
}
