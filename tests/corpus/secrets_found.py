"""What the secret finder reports in the corpus. `python -m tests.corpus.secrets_found` prints the figure."""

from collections import Counter
from typing import NamedTuple

from mockclaude.api.secrets.hiding import Secrets
from tests.corpus.reading import cassettes

OPAQUE = ("signature", "encrypted_content", "encrypted_index", "encrypted_stdout")


class Span(NamedTuple):
    project: str
    kind: str
    before: str
    text: str


def texts_of(value):
    """Every string and field name, except signed, encrypted and base64 data."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts_of(item)
    elif isinstance(value, dict):
        holds_data = value.get("type") in ("base64", "redacted_thinking")
        for name, item in value.items():
            if name not in OPAQUE and not (name == "data" and holds_data):
                yield name
                yield from texts_of(item)


def scan():
    """The distinct texts, and the distinct spans found in them. Each cassette has a finder of its own."""
    scanned, spans = set(), set()
    for cassette in cassettes():
        bodies = [[each.request, each.message or each.response or each.events] for each in cassette.exchanges]
        secrets = Secrets()
        secrets.note_conversation(bodies)
        texts = set(texts_of(bodies))
        scanned |= texts
        for text in texts:
            for start, end, kind in secrets.find(text):
                spans.add(Span(cassette.project, kind, text[max(0, start - 40) : start], text[start:end]))
    return scanned, spans


def figure():
    """No span has been found so far. One that appears is to be read, and counted as real, made up or false."""
    scanned, spans = scan()
    kinds = Counter(span.kind for span in spans)
    lines = [
        f"{len(cassettes()):,} cassettes, {len(scanned):,} distinct texts, {sum(map(len, scanned)):,} characters",
        "spans: " + ", ".join(f"{kinds[kind]} {kind}" for kind in ("token", "secret", "value")),
    ]
    return "\n".join(lines + [f"{span.project}: {span.kind} after {span.before!r}" for span in sorted(spans)])


if __name__ == "__main__":
    print(figure())
