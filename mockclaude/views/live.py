"""What the live page asks for: the list as filtered, one conversation, and one request's details.

The page sends its whole state with each poll, and gets keyed pieces of HTML. It replaces only those whose stamp has
changed, which is what keeps a reader's selection, focus and scroll where they are.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, islice

from ..api.exceptions import InvalidValue
from ..api.http import MESSAGES
from ..api.secrets.hiding import hide_keys
from ..api.values import Json
from ..checks.journal import JournalCopy, Record, WaitingReply
from ..checks.report import printable
from . import details, sections
from .conversations import show_request
from .markup import brief, listed
from .outcomes import session_prefix
from .page import summary
from .scenario import scenario_text
from .search import Search
from .snapshot import Item, Snapshot
from .spending import spending

Query = Mapping[str, str]

_ROWS = 100
_SECTIONS_BEFORE = 20  # the selected request's
_SECTIONS_AFTER = 100
_MOST_OPTIONS = 200
_MOST_ORPHANS = 20
_MOST_WAITING = 100
_EVERY_SESSION = "*"
_KINDS: dict[str, Callable[[Item], bool]] = {
    "failing": lambda item: item.fails,
    "findings": lambda item: bool(item.record.findings),
    "errors": lambda item: item.went_wrong,
}


class NotFound(Exception):
    """The page asked for something that is not there. The server answers with a 404."""


def _number(value: str | None, default: int = 0) -> int:
    if value and value.isascii() and value.isdigit() and len(value) < 20:
        return int(value)
    return default


def _label(value: str) -> str:
    return hide_keys(value)[:120]


def _options(groups: Iterable[set[str]]) -> list[str]:
    """For one of the page's menus."""
    labels: set[str] = set()
    for values in groups:
        labels.update(_label(value) for value in values if value)
    return sorted(labels)[:_MOST_OPTIONS]


def _labelled(label: str, groups: Iterable[set[str]]) -> set[str]:
    """The values that a menu shows as `label`. There can be several, since labels are hidden and cut."""
    found: set[str] = set()
    for values in groups:
        found.update(value for value in values if _label(value) == label)
    return found


class LiveView:
    """Answers the live page from copies of the sessions' journals. It is not for two threads at once.

    In each method, `home` is the session in the page's own URL.
    """

    def __init__(self) -> None:
        self._stamps = count(time.time_ns() // 1000)  # so a page that outlives its server meets none twice
        self._version = next(self._stamps)
        self._sessions: dict[str, Snapshot] = {}
        self._search = Search("")
        self._found: dict[int, bool] = {}  # what that search made of each item, by its stamp

    def journal_of(self, session: str) -> JournalCopy | None:
        """The copy that it last caught up with."""
        if session not in self._sessions:
            return None
        return self._sessions[session].journal

    def catch_up(self, journals: Mapping[str, JournalCopy]) -> None:
        sessions = {}
        for name, journal in journals.items():
            known = self._sessions.get(name)
            if known and known.journal is journal:
                sessions[name] = known
            else:
                sessions[name] = Snapshot(name, journal, known, self._stamps)
        if sessions != self._sessions:
            self._sessions = sessions
            self._version = next(self._stamps)

    def page(self, home: str, query: Query) -> Json:
        """The answer to one poll."""
        version = str(self._version)
        if query.get("version") == version:
            return {"version": version}

        chosen = query.get("session", home or _EVERY_SESSION)
        scope = [each for name, each in self._sessions.items() if chosen in (name, _EVERY_SESSION)]
        items: list[Item] = []
        orphans = []
        rules: Counter[str] = Counter()
        for snapshot in scope:
            items += snapshot.items
            orphans += snapshot.orphans
            rules += snapshot.rules
        items.sort(key=lambda item: item.record.arrived_at)
        items.reverse()
        matching = self._filter(items, query)

        page = {
            "version": version,
            "summary": summary(len(items), rules.total()),
            "sessions": sorted(self._sessions),
            "counts": {name: _counts(snapshot) for name, snapshot in self._sessions.items()},
            "options": {
                "rule": sorted(rules),
                "model": _options(each.models for each in scope),
                "route": _options(each.routes for each in scope),
            },
            "total": len(items),
            "failing": sum(each.failing for each in scope),
            **_rows(matching, home, query),
            "orphans": [len(orphans), "".join(map(sections.finding, orphans[:_MOST_ORPHANS]))],
            "queued": sum(each.queue.waiting for each in scope),
            "waiting": list(islice(self._waiting(scope), _MOST_WAITING)),
            "sections": [],
        }
        if selected := self._select(matching, home, query):
            page |= self._conversation(selected, home, query)
        return page

    def _select(self, matching: list[Item], home: str, query: Query) -> Item | None:
        """The request that the query names, or else the newest that matches. New filters overrule the name."""
        newest = next(iter(matching), None)
        if not query.get("request"):
            return newest
        named = self._find(home, query)
        if query.get("refiltered") and named not in matching:
            return newest
        return named

    def _session_title(self, session: str) -> str:
        """Empty on a server that has only the default one."""
        if session:
            return f"session {session}"
        if len(self._sessions) > 1:
            return "default session"
        return ""

    def _waiting(self, scope: list[Snapshot]) -> Iterator[list[str]]:
        """A piece for each queued reply. Its HTML is its own stamp."""
        for snapshot in sorted(scope, key=lambda each: each.session):
            for reply in snapshot.queue.first:
                html = _waiting_reply(reply, self._session_title(snapshot.session))
                yield [f"{snapshot.session}/{reply.id}", html, html]

    def _filter(self, items: list[Item], query: Query) -> list[Item]:
        snapshots = self._sessions.values()
        if is_of_kind := _KINDS.get(query.get("kind", "")):
            items = list(filter(is_of_kind, items))
        if rule := query.get("rule"):
            items = [item for item in items if _breaks(item, rule)]
        if label := query.get("model"):
            models = _labelled(label, (each.models for each in snapshots))
            items = [item for item in items if item.record.request.model_name in models]
        if label := query.get("route"):
            routes = _labelled(label, (each.routes for each in snapshots))
            items = [item for item in items if item.route in routes]
        if phrase := query.get("search", "").strip():
            items = self._holding(phrase, items)
        return items

    def _holding(self, phrase: str, items: list[Item]) -> list[Item]:
        if phrase != self._search.phrase:
            self._search = Search(phrase)
            self._found = {}
        found = {}  # a new table, so that items which have gone are let go
        for item in items:
            if item.stamp in self._found:
                found[item.stamp] = self._found[item.stamp]
            else:
                found[item.stamp] = self._search.finds(item.record)
        self._found = found
        return [item for item in items if found[item.stamp]]

    def _find(self, home: str, query: Query) -> Item | None:
        """The request that the query names, as SESSION/NUMBER or as a number in the page's own session."""
        session, slash, number = query.get("request", "").rpartition("/")
        if not slash:
            session = home
        if session not in self._sessions:
            return None
        return self._sessions[session].find(_number(number))

    def _conversation(self, selected: Item, home: str, query: Query) -> Json:
        """HTML that the page already has is sent as None."""
        conversation = self._sessions[selected.session].conversation_of(selected)
        items = [item for item, _ in conversation]
        previous = [None, *(item.record for item in items)]
        at = items.index(selected)
        start = max(0, at - _number(query.get("earlier"), _SECTIONS_BEFORE))
        end = min(len(items), at + 1 + _number(query.get("later"), _SECTIONS_AFTER))
        seen = _number(query.get("version"))

        shown = []
        for index in range(start, end):
            item, old_messages = conversation[index]
            html = None
            if item.stamp > seen:
                request = show_request(item.record, old_messages)
                html = sections.section(request, previous[index], _foreign(item, home))
            shown.append([item.key, item.stamp, html])

        details_html = None
        if selected.stamp > seen:
            details_html = _details(selected.record, previous[at])
        return {
            "selected": selected.key,
            "title": sections.title(items[0].record),
            "session": self._session_title(selected.session),
            "spent": printable(spending([item.record for item in items])),
            "scenario": selected.record.path == MESSAGES,
            "earlier": start,
            "later": len(items) - end,
            "sections": shown,
            "details": [selected.key, selected.stamp, details_html],
        }

    def _require(self, home: str, query: Query) -> Item:
        if item := self._find(home, query):
            return item
        raise NotFound("that request is not kept: it was reset, or pushed out by later ones")

    def part(self, home: str, query: Query, origin: str) -> str:
        """One part of a request's details, which the page asks for when it is opened."""
        item = self._require(home, query)
        name = query.get("name", "")
        if name not in details.PARTS:
            raise NotFound(f"a request's parts are {', '.join(details.PARTS)}")
        return details.live_part(item.record, name, origin + session_prefix(item.session))

    def scenario(self, home: str, query: Query) -> str:
        """A request's conversation as the text of a scenario file."""
        selected = self._require(home, query)
        conversation = self._sessions[selected.session].conversation_of(selected)
        try:
            return scenario_text([item.record for item, _ in conversation])
        except InvalidValue:
            raise NotFound("this conversation has no reply to make a scenario of") from None


def _counts(snapshot: Snapshot) -> Json:
    return {"requests": len(snapshot.items), "failing": snapshot.failing, "queued": snapshot.queue.waiting}


def _waiting_reply(reply: WaitingReply, session_title: str) -> str:
    uses = ""
    if reply.uses_left is None:
        uses = "any number of times"
    elif reply.uses_left > 1:
        uses = f"{reply.uses_left:,} times"
    name = brief(listed([session_title, f"reply {reply.number}", uses]))
    return (
        f'<li><span class="note">{name}</span><code>{brief(reply.summary, 400)}</code>'
        f'<button type="button" aria-label="Remove {name}">Remove</button></li>'
    )


def _breaks(item: Item, rule: str) -> bool:
    return any(finding.rule == rule for finding in item.record.findings)


def _rows(matching: list[Item], home: str, query: Query) -> Json:
    """While the reader is down the list, what is newer than its top row waits."""
    top = query.get("top")
    newer = next((index for index, item in enumerate(matching) if item.key == top), 0)
    wanted = _number(query.get("rows"), _ROWS)
    rows = []
    for item in matching[newer : newer + wanted]:
        html = sections.row(item.record, _foreign(item, home), fails=item.fails)
        rows.append([item.key, item.stamp, html])
    return {"newer": newer, "older": len(matching) - newer - len(rows), "rows": rows}


def _details(record: Record, previous: Record | None) -> str:
    overview = details.overview(record, previous)
    parts = "".join(details.part(name, title) for name, title in details.titles(record).items())
    return f"<div><h2>Request {record.number}</h2>{overview}{parts}</div>"


def _foreign(item: Item, home: str) -> str:
    """The name of its session, unless that is the page's own."""
    if item.session == home:
        return ""
    return item.session or "~"
