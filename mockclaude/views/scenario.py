"""Requests and their answers as a scenario, which gives the same client the same replies.

`scenario_replies.py` writes each reply, and `scenario_when.py` tells requests apart. This file lays them out.

A scenario follows a conversation by the reply that each request echoes. That is not enough where a client asks the same
thing twice, goes back to an earlier turn or rewrites its history. The replies are then saved `in_order`.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..api.blocks import anchor_of
from ..api.exceptions import InvalidValue
from ..api.http import MESSAGES
from ..api.secrets.hiding import hide_in_conversation
from ..api.values import Json, map_strings
from ..checks.journal import Record
from ..replies.scenarios import yaml_text
from .conversations import Position, position_of
from .outcomes import refusing_rule
from .scenario_replies import Results, results_in, saved_reply
from .scenario_when import Traits, as_when, has_all, telling_apart, traits_of

_Thread = list[Record]  # the requests of one conversation


def to_scenario(records: Sequence[Record], *, with_results: bool = False) -> Json:
    """Without secrets, ids or signatures. Raises InvalidValue where there is nothing to script.

    `with_results`: each call says what its tool returned, so that a replay compares the two.
    """
    answered = list(filter(_is_answered, records))
    if not answered:
        raise InvalidValue("it holds no messages to make a scenario of")
    results = results_in(records) if with_results else {}
    scenario = _by_conversation(answered, results) or _in_order(answered, results)
    hidden: Json = map_strings(scenario, hide_in_conversation)
    return hidden


def scenario_text(records: Sequence[Record], *, is_yaml: bool = True, with_results: bool = False) -> str:
    """The same as the text of a file, in YAML or JSON."""
    scenario = to_scenario(records, with_results=with_results)
    if is_yaml:
        return yaml_text.dump(scenario)
    return json.dumps(scenario, indent=2, ensure_ascii=False) + "\n"


def _is_answered(record: Record) -> bool:
    """A refusal is the checks' doing and no part of the script."""
    return record.path == MESSAGES and record.result is not None and not refusing_rule(record)


def _by_conversation(records: list[Record], results: Results) -> Json | None:
    """None unless each request is sure to find its reply."""
    threads = _Threads()
    for record in records:
        if not threads.add(record):
            return None
    openings = [traits_of(thread[0]) for thread in threads.found]
    if len(openings) == 1 and not telling_apart(openings[0], []):
        return {"replies": _replies(records, results)}

    branches = []
    for thread, opening in zip(threads.found, openings, strict=True):
        if any(traits_of(each) != opening for each in thread if _question(each) == _question(thread[0])):
            return None  # a retry on another model, which `when` could send elsewhere
        wanted = telling_apart(opening, openings)
        fitting = [other for other in openings if has_all(other, wanted)]
        branches.append((thread, opening, wanted, len(fitting)))

    # `when` looks for a part of the text, so a question that another one contains must come after it.
    branches.sort(key=lambda branch: (not branch[2], "agent" not in branch[2], branch[3]))
    conversations = []
    taken: list[dict[str, str]] = []
    for thread, opening, wanted, _ in branches:
        if any(has_all(opening, earlier) for earlier in taken):
            return None
        taken.append(wanted)
        conversations.append({**as_when(wanted, openings), "replies": _replies(thread, results)})
    return {"conversations": conversations}


def _in_order(records: list[Record], results: Results) -> Json:
    """Conversations that run at once may arrive in another order next time, so a reply then says whom it is for."""
    openings = {traits_of(record) for record in records if _position(record).echo is None}
    everyone: list[Traits] = []
    if len(openings) > 1:
        everyone = list(dict.fromkeys(map(traits_of, records)))

    replies = []
    for record in records:
        when = as_when(telling_apart(traits_of(record), everyone), everyone)
        replies.append(_shortest(when | saved_reply(record, results)))
    return {"in_order": True, "replies": replies}


def _replies(thread: _Thread, results: Results) -> list[Any]:
    return [_shortest(saved_reply(record, results)) for record in thread]


def _shortest(reply: Json) -> Any:
    content = reply.get("content")
    if content and len(content) == 1 and isinstance(content[0], str):
        reply = {**reply, "content": content[0]}
    if content and len(reply) == 1:
        return reply["content"]
    return reply


def _position(record: Record) -> Position:
    position = position_of(record)
    assert position is not None
    return position


def _question(record: Record) -> bytes:
    """What a scenario knows a retry by."""
    return record.request.system.digest + record.request.history.digest


class _Threads:
    """Requests sorted as a scenario would follow them. Unlike the inspector's grouping, it never guesses."""

    def __init__(self) -> None:
        self.found: list[_Thread] = []
        self._failed: dict[bytes, tuple[_Thread, Record]] = {}  # by question
        self._replied: defaultdict[object, list[tuple[_Thread, Record]]] = defaultdict(list)
        self._known: set[object] = set()  # each history that was answered, and each part of a reply

    def add(self, record: Record) -> bool:
        """False if the request neither begins a conversation nor goes on from the end of one."""
        position = _position(record)
        thread = self._thread_for(record, position)
        if thread is None:
            return False
        thread.append(record)
        if position.failed:
            self._failed[_question(record)] = (thread, record)
        if position.reply:
            self._replied[position.asked, position.reply].append((thread, record))
        self._known.update([position.asked, *(position.reply or ())])
        return True

    def _thread_for(self, record: Record, position: Position) -> _Thread | None:
        if _question(record) in self._failed:
            before = [self._failed.pop(_question(record))]
        elif self._skips_a_reply(record, position):
            return None
        elif position.echo is None or self._is_an_example(position):
            self.found.append([])
            return self.found[-1]
        else:
            before = self._replied[position.echo.user_side, position.echoed]

        if len(before) != 1:
            return None
        thread, previous = before[0]
        if thread[-1] is not previous or traits_of(record).side != traits_of(previous).side:
            return None
        return thread

    def _skips_a_reply(self, record: Record, position: Position) -> bool:
        """Whether it goes on from an earlier request without its reply, which the echo check may still find."""
        start = position.echo.length if position.echo else 0
        since = record.request.history.links(start)
        return any(link.user_side in self._known for link in since[:-1])

    def _is_an_example(self, position: Position) -> bool:
        """Whether the last assistant message is the client's own, and could not be taken for a reply."""
        assert position.echo is not None
        if any(map(anchor_of, position.echo.message.blocks)):
            return False
        return self._known.isdisjoint([position.echo.user_side, *position.echoed])
