"""What the live page asks for: the list as filtered, one conversation, and one request's details.

The page sends its whole state with each poll, and gets keyed pieces of HTML. It replaces only those whose stamp has
changed, which is what keeps a reader's selection, focus and scroll where they are.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from itertools import count

from ..api.http import MESSAGES
from ..api.secrets.hiding import hide_in_conversation, hide_keys
from ..api.values import Json, map_strings
from ..checks.journal import JournalCopy
from ..replies.scenarios import yaml_text
from . import details, steps, wire
from .conversations import Step, step_of
from .index import Item, Snapshot
from .outcomes import refusing_rule, session_prefix
from .page import summary
from .scenario import replies_of
from .search import Search

Query = Mapping[str, str]

_ROWS, _STEPS_BEFORE, _STEPS_AFTER = 100, 20, 100
_MOST_OPTIONS, _MOST_ORPHANS = 200, 20
_EVERY_SESSION = "*"
_KINDS: dict[str, Callable[[Item], bool]] = {
    "failing": lambda item: item.fails,
    "findings": lambda item: bool(item.record.findings),
    "errors": lambda item: item.went_wrong,
}


class NotFound(Exception):
    pass


def _number(query: Query, name: str, default: int = 0) -> int:
    value = query.get(name, "")
    return int(value) if value.isascii() and value.isdigit() and len(value) < 20 else default


def _label(value: str) -> str:
    return hide_keys(value)[:120]


def _options(values: Iterable[str]) -> list[str]:
    return sorted(set(map(_label, filter(None, values))))[:_MOST_OPTIONS]


class LiveView:
    """Not for two threads at once. `home` is the session in the page's own URL."""

    def __init__(self) -> None:
        self._stamps = count(time.time_ns() // 1000)  # so a page that outlives its server meets none twice
        self._version = next(self._stamps)
        self._sessions: dict[str, Snapshot] = {}
        self._search, self._found = Search(""), dict[int, bool]()

    def journal_of(self, session: str) -> JournalCopy | None:
        """The copy that it last caught up with."""
        known = self._sessions.get(session)
        return known.journal if known else None

    def catch_up(self, journals: Mapping[str, JournalCopy]) -> None:
        sessions = {}
        for name, journal in journals.items():
            known = self._sessions.get(name)
            if known and known.journal is journal:
                sessions[name] = known
            else:
                sessions[name] = Snapshot(name, journal, known, self._stamps)
        if sessions != self._sessions:
            self._sessions, self._version = sessions, next(self._stamps)

    def page(self, home: str, query: Query) -> Json:
        if query.get("version") == str(self._version):
            return {"version": str(self._version)}
        chosen = query.get("session", home or _EVERY_SESSION)
        scope = [each for name, each in self._sessions.items() if chosen in (name, _EVERY_SESSION)]
        items = sorted((item for each in scope for item in each.items), key=lambda item: item.record.arrived_at)[::-1]
        matching = self._filter(items, query)
        # While the reader is down the list, what is newer than its top row waits.
        newer = next((index for index, item in enumerate(matching) if item.key == query.get("top")), 0)
        listed = matching[newer : newer + _number(query, "rows", _ROWS)]
        orphans = [finding for each in scope for finding in each.orphans]
        selected = self._find(home, query) if query.get("request") else next(iter(matching), None)
        return {
            "version": str(self._version),
            "summary": summary(len(items), sum(each.rules.total() for each in scope)),
            "sessions": sorted(self._sessions),
            "counts": {
                name: {"requests": len(each.items), "failing": each.failing, "queued": each.queued}
                for name, each in self._sessions.items()
            },
            "options": {
                "rule": sorted({rule for each in scope for rule in each.rules}),
                "model": _options(model for each in scope for model in each.models),
                "route": _options(route for each in scope for route in each.routes),
            },
            "total": len(items),
            "failing": sum(each.failing for each in scope),
            "newer": newer,
            "older": len(matching) - newer - len(listed),
            "rows": [
                [item.key, item.stamp, steps.row(item.record, _foreign(item, home), fails=item.fails)]
                for item in listed
            ],
            "orphans": [len(orphans), "".join(map(steps.finding, orphans[:_MOST_ORPHANS]))],
            **(self._conversation(selected, home, query) if selected else {"sections": []}),
        }

    def _filter(self, items: list[Item], query: Query) -> list[Item]:
        if kind := _KINDS.get(query.get("kind", "")):
            items = list(filter(kind, items))
        if rule := query.get("rule"):
            items = [item for item in items if any(finding.rule == rule for finding in item.record.findings)]
        if model := query.get("model"):
            names = {name for each in self._sessions.values() for name in each.models if _label(name) == model}
            items = [item for item in items if item.record.request.model_name in names]
        if route := query.get("route"):
            names = {name for each in self._sessions.values() for name in each.routes if _label(name) == route}
            items = [item for item in items if item.route in names]
        if phrase := query.get("search", "").strip():
            if phrase != self._search.phrase:
                self._search, self._found = Search(phrase), {}
            known, finds = self._found, self._search.finds
            self._found = {x.stamp: known[x.stamp] if x.stamp in known else finds(x.record) for x in items}
            items = [item for item in items if self._found[item.stamp]]
        return items

    def _find(self, home: str, query: Query) -> Item | None:
        session, slash, number = query.get("request", "").rpartition("/")
        snapshot = self._sessions.get(session if slash else home)
        return snapshot.find(_number({"number": number}, "number")) if snapshot else None

    def _conversation(self, selected: Item, home: str, query: Query) -> Json:
        conversation = self._sessions[selected.session].conversation_of(selected)
        items = [item for item, _ in conversation]
        before = [None, *(item.record for item in items)]
        at, seen = items.index(selected), _number(query, "version")
        start = max(0, at - _number(query, "earlier", _STEPS_BEFORE))
        end = min(len(items), at + 1 + _number(query, "later", _STEPS_AFTER))
        record, sections = selected.record, []
        for index in range(start, end):
            item, old = conversation[index]
            is_new = item.stamp > seen
            html = steps.step(step_of(item.record, old), before[index], _foreign(item, home)) if is_new else None
            sections.append([item.key, item.stamp, html])
        parts = "".join(details.part(*each) for each in details.titles(record).items())
        return {
            "selected": selected.key,
            "title": steps.title(items[0].record),
            "scenario": record.path == MESSAGES,
            "earlier": start,
            "later": len(items) - end,
            "sections": sections,
            "details": [
                selected.key,
                selected.stamp,
                f"<div><h2>Request {record.number}</h2>{details.overview(record, before[at])}{parts}</div>"
                if selected.stamp > seen
                else None,
            ],
        }

    def _require(self, home: str, query: Query) -> Item:
        if item := self._find(home, query):
            return item
        raise NotFound("that request is not kept: it was reset, or pushed out by later ones")

    def part(self, home: str, query: Query, origin: str) -> str:
        item, name = self._require(home, query), query.get("name", "")
        if name not in details.PARTS:
            raise NotFound(f"a request's parts are {', '.join(details.PARTS)}")
        return details.live_part(item.record, name, origin + session_prefix(item.session))

    def scenario(self, home: str, query: Query) -> str:
        item = self._require(home, query)
        records = [each.record for each, _ in self._sessions[item.session].conversation_of(item) if each.position]
        # A refusal is the checks' doing and no part of the script.
        answered = [record for record in records if record.result and not refusing_rule(record)]
        if not answered:
            raise NotFound("this conversation has no reply to make a scenario of")
        safe = [Step(record._replace(response=wire.safe_answer(record).response), []) for record in answered]
        return yaml_text.dump(map_strings(replies_of(safe), hide_in_conversation))


def _foreign(item: Item, home: str) -> str:
    """The name of its session, unless that is the page's own."""
    return "" if item.session == home else item.session or "~"
