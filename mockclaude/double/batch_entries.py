"""The entries of a message batch, each as a call of its own."""

import re
from collections.abc import Iterator, MutableMapping

from ..api.conversation.weight import Scale
from ..api.http import BATCHES, MESSAGES
from ..api.results import Result
from ..api.tables import newest
from ..api.values import as_dict, as_str, read_json, to_text
from ..cassette.exchange import Exchange
from ..checks.rules.files_and_batches import check_batch, check_entry
from .state import Call, State

BATCH_PATHS = re.compile(f"{BATCHES}(?:/([^/]+)(/cancel|/results)?)?")


def id_and_action(call: Call) -> tuple[str, str]:
    """From the path, as in ("msgbatch_01", "/cancel"). Each is empty if the path lacks it."""
    match = BATCH_PATHS.fullmatch(call.operation.path)
    if match is None:
        return "", ""
    return match[1] or "", match[2] or ""


def open_entries(state: State, call: Call, id: str, *, recorded: bool) -> Iterator[tuple[str, Call]]:
    """With their custom ids. `call` creates the batch, and has passed `check_batch`."""
    sent = call.operation.sent._replace(body=b"", query="")
    for index, entry in enumerate(as_dict(call.operation.json)["requests"]):
        custom_id = entry["custom_id"]
        params = entry["params"]
        if "stream" in params:
            params = {name: value for name, value in params.items() if name != "stream"}
        operation = call.operation._replace(
            path=MESSAGES,
            sent=sent,
            body=params,
            hits=list(check_entry(entry["params"])),
            within=f"requests.{index}.params",
            recorded=recorded,
        )
        entry_call = state.open(operation)
        state.journal.amend(entry_call.entry, part=f"entry {custom_id} of {id}")
        yield custom_id, entry_call


class FollowedBatches:
    """The batches that someone else answers, or did: a cassette, the upstream, or whatever a watch looks at."""

    def __init__(self, state: State) -> None:
        self._state = state
        # By batch id and custom id, the entries whose results have not been seen.
        self._awaiting: MutableMapping[str, dict[str, Call]] = newest(state.settings.history)

    def __contains__(self, id: str) -> bool:
        return id in self._awaiting

    def keep_only(self, kept: Scale) -> None:
        """Forgets the entries that are not on the scale. Their replies will not be learned."""
        for entries in self._awaiting.values():
            for custom_id, call in list(entries.items()):
                if call.request not in kept:
                    del entries[custom_id]

    def follow(self, call: Call, result: Result, *, predicted: bool = False) -> list[Call]:
        """Checks and returns the entries of a new batch, or learns the replies in some results. Ignores the rest."""
        if result.status != 200:
            return []
        operation = call.operation
        id, action = id_and_action(call)
        if action == "/results":
            self._learn(self._awaiting.get(id, {}), result.body)
        is_creation = operation.sent.method == "POST" and operation.path == BATCHES
        if not is_creation or check_batch(operation.json or {}):
            return []
        new_id = as_str(as_dict(result.body).get("id"))
        return self._check_entries(call, new_id, predicted)

    def _check_entries(self, call: Call, id: str, predicted: bool) -> list[Call]:
        state = self._state
        entries = {}
        for custom_id, entry_call in open_entries(state, call, id, recorded=True):
            entries[custom_id] = state.check(entry_call)
        for entry_call in entries.values():
            if predicted:
                state.note_predicted(entry_call, entry_call.review.hits)
            else:
                state.note(entry_call, entry_call.review.hits)
        self._awaiting[id] = entries
        return list(entries.values())

    def _learn(self, entries: dict[str, Call], results: object) -> None:
        lines = [results]  # a single line is JSON, and has been parsed as such
        if isinstance(results, bytes):
            lines = [read_json(to_text(line)) for line in results.splitlines()]
        for line in map(as_dict, lines):
            message = as_dict(line.get("result")).get("message")
            custom_id = as_str(line.get("custom_id"))
            if message and custom_id in entries:
                self._state.learn(entries.pop(custom_id), Exchange(response=message))
