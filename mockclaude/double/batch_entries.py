"""The entries of a message batch, each as a call of its own."""

import re
from collections.abc import Iterator, MutableMapping

from ..api.http import BATCHES, MESSAGES
from ..api.results import Result
from ..api.tables import newest
from ..api.values import as_dict, as_str, read_json, to_text
from ..cassette.exchange import Exchange
from ..checks.rules.batches import check_batch, check_entry
from .state import Call, State

BATCH_PATHS = re.compile(f"{BATCHES}(?:/([^/]+)(/cancel|/results)?)?")


def id_and_action(call: Call) -> tuple[str, str]:
    match = BATCH_PATHS.fullmatch(call.operation.path)
    return (match[1] or "", match[2] or "") if match else ("", "")


def open_entries(state: State, call: Call, id: str, *, recorded: bool) -> Iterator[tuple[str, Call]]:
    """With their custom ids. `call` creates the batch, and has passed `check_batch`."""
    whole = call.operation._replace(path=MESSAGES, sent=call.operation.sent._replace(body=b"", query=""))
    for index, entry in enumerate(as_dict(call.operation.json)["requests"]):
        params = {name: value for name, value in entry["params"].items() if name != "stream"}
        hits, within = list(check_entry(entry["params"])), f"requests.{index}.params"
        inner = state.open(whole._replace(body=params, hits=hits, within=within, recorded=recorded))
        state.journal.amend(inner.entry, part=f"entry {entry['custom_id']} of {id}")
        yield entry["custom_id"], inner


class FollowedBatches:
    """The batches that someone else answers, or did: a cassette, the upstream, or whatever a watch looks at."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._awaiting: MutableMapping[str, dict[str, Call]] = newest(state.settings.history)

    def __contains__(self, id: str) -> bool:
        return id in self._awaiting

    def follow(self, call: Call, result: Result, *, predicted: bool = False) -> list[Call]:
        """Checks and returns the entries of a new batch, or learns the replies in some results. Ignores the rest."""
        operation, (id, action) = call.operation, id_and_action(call)
        if result.status != 200:
            return []
        if action == "/results":
            self._learn(self._awaiting.get(id, {}), result.body)
        if (operation.sent.method, operation.path) != ("POST", BATCHES) or check_batch(operation.json or {}):
            return []
        id, state = as_str(as_dict(result.body).get("id")), self._state
        entries = {key: state.check(inner) for key, inner in open_entries(state, call, id, recorded=True)}
        for inner in entries.values():
            if predicted:
                state.note_predicted(inner, inner.review.hits)
            else:
                state.note(inner, inner.review.hits)
        self._awaiting[id] = entries
        return list(entries.values())

    def _learn(self, entries: dict[str, Call], results: object) -> None:
        lines = map(read_json, map(to_text, results.splitlines())) if isinstance(results, bytes) else [results]
        for line in map(as_dict, lines):
            message = as_dict(line.get("result")).get("message")
            if message and (waiting := entries.pop(as_str(line.get("custom_id")), None)):
                self._state.learn(waiting, Exchange(response=message))
