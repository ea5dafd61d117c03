"""Matching requests to other routes than messages: by method, path, query and body."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from ...api.tables import TextIndex
from ...api.values import Json, fingerprint, first_difference, strings_in
from ..placeholders import Values, bind, fits, known_parts
from .changes import Comparer
from .questions import Bindings


def route_request(method: str, path: str, body: object) -> Json:
    """`body` is the JSON, the digest of any other body, or None."""
    route, _, query = path.partition("?")
    values: dict[str, list[str]] = {}
    for name, value in sorted(parse_qsl(query)):
        if name != "beta":
            values.setdefault(name, []).append(value)
    parameters = {name: each[0] if len(each) == 1 else each for name, each in values.items()}
    return {"method": method, "route": route, "query": parameters, "body": body}


class RouteMatcher:
    """The recorded requests to other routes, by key. One that was scrubbed is found by the text that is left of it."""

    def __init__(self) -> None:
        self._recorded: dict[bytes, Json] = {}
        self._scrubbed: TextIndex[bytes] = TextIndex()

    def add(self, request: Json) -> bytes:
        key = fingerprint(request)
        if key in self._recorded:
            return key
        self._recorded[key] = request

        texts = list(strings_in(request))
        parts = []
        for text in texts:
            parts += known_parts(text)
        if len(parts) > len(texts):  # a placeholder has split one
            self._scrubbed.add(key, [part for part in parts if part])
        return key

    def keys(self, request: Json) -> Iterator[bytes]:
        """Those of the recordings that the request may be, the surest first."""
        forms = [request]
        if isinstance(request["body"], str):  # version 1 of the format kept nothing of a body that was not JSON
            forms.append({**request, "body": None})
        for form in forms:
            yield fingerprint(form)
            for keys in self._scrubbed.within("\0".join(strings_in(form))):
                for key in keys:
                    if not first_difference(self._recorded[key], form, "", fits):
                        yield key

    def values_for(self, key: bytes, request: Json) -> Values:
        """What the request has in place of the recording's placeholders."""
        bindings = Bindings(fits, bind)
        first_difference(self._recorded[key], request, "", bindings.same_text)
        return bindings.values

    def differences(self, key: bytes, request: Json) -> list[str] | None:
        """In words, without values, which may be credentials. None if the recording is of another route."""
        recorded = self._recorded[key]
        if recorded["method"] != request["method"] or not fits(recorded["route"], request["route"]):
            return None

        compare = Comparer(fits)
        changes = [compare.fields(recorded["query"], request["query"], "query")]
        before: Any = recorded["body"]
        after: Any = request["body"]
        uploaded = isinstance(after, str) and isinstance(before, str | None)
        if not uploaded:
            changes.append(compare.values(before, after, "body", "body"))
        words = [f"{change.what} at {change.path}" for change in changes if change]
        if uploaded and before not in (None, after):
            words.append("the uploaded content, or its name or type, differs from the recorded one")
        return words
