"""Tying each assistant turn of a request to the reply that it came from, and reporting what changed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...api.conversation.history import History, Turn
from ...api.conversation.request import Request
from ..checkpoints import Unchecked
from ..rule import Hit, hit
from .ledger import GivenReply, Ledger
from .missing import Moves, lost_turn, trimmed_loop
from .search import Search


class Echo(NamedTuple):
    changes: list[Hit]  # those that are not waived
    answers: GivenReply | None  # the reply that the last assistant turn came from
    resigned: set[str]  # paths of blocks whose signature is not the one that was sent
    loose: list[Turn]  # the turns whose tie is not firm
    ends_exactly: bool  # the last assistant turn, if there is one, is its reply to the byte


def check_echo(request: Request, ledger: Ledger, unchecked: Unchecked, waived: Callable[[Hit], bool]) -> Echo:
    said = [turn for turn in unchecked.turns if turn.role == "assistant"]
    gaps = list(_gaps(unchecked.links))
    emptied = [Turn(link.parent) for link, before in gaps if link.parent is not before]
    changes, answers, resigned, loose = list[Hit](), None, set[str](), []
    moves = Moves(request, ledger)
    for turn in sorted([*unchecked.loose, *said, *emptied], key=lambda turn: turn.before.length):
        is_last = said[-1:] == [turn]
        final = is_last and turn is unchecked.turns[-1]
        tie = Search(request, ledger, turn, final, waived).tie()
        standing = [change for change in tie.changes if not waived(change)]
        if standing and tie.reply and not (is_last and tie.reply.before.user_side == turn.before.user_side):
            explained = moves.explain(standing, turn, tie.reply)
            standing = [change for change in explained if change.rule != "echo-block-moved" or not waived(change)]
        changes += standing
        answers = tie.reply if is_last else answers
        new_signatures = [c.values["block"] for c in tie.changes if tie.anchored and c.rule == "echo-signature-changed"]
        resigned.update(new_signatures)
        if new_signatures or not tie.firm:
            loose.append(turn)

    trimmed, lost = trimmed_loop(request, said[-1], answers) if answers else None, None
    for link, before in gaps:  # an empty reply cannot be sent back, so the user's next message answers it
        if unchecked.turns[-1].role == "user" and link.length > unchecked.turns[-1].before.length:
            answers = next((r for r in reversed(ledger.at_position(before, request.system)) if not r.blocks), answers)
            lost = lost_turn(request, ledger, link, before) if link.parent is before else None
    changes += (change for change in (trimmed, lost) if change and not waived(change))
    if answers and answers.request.model.id == request.model.id:
        was, now = _configuration(answers.request), _configuration(request)
        change = hit("thinking-config-changed", "thinking", before=was, after=now)
        changes += [change] if was != now and request.in_tool_loop and not waived(change) else []
    ends_exactly = not gaps and (not said or (answers is not None and answers.content == said[-1].digest))
    return Echo(changes, answers, resigned, loose, ends_exactly)


def _configuration(request: Request) -> str:
    budget = request.thinking.get("budget_tokens")
    return f"{request.mode} with a budget of {budget}" if request.mode == "enabled" else request.mode


def _gaps(links: list[History]) -> Iterator[tuple[History, History]]:
    """Where the user speaks twice in a row: the second message and the first. The reply was empty, or is gone."""
    for link in links[1:]:
        between = link.parent
        before = between.parent if between.message.role == "assistant" and not between.message.blocks else between
        if link.message.role == before.message.role == "user":
            yield link, before
