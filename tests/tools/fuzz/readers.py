"""Coverage-guided fuzzing of the readers, with atheris installed:

python -m tests.tools.fuzz.readers sse|cassette|scenario -max_total_time=60
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mockclaude"]):
    import mockclaude.cassette.format.decoding
    import mockclaude.replies.scenarios.format
    import mockclaude.replies.scenarios.yaml_text  # noqa: F401
    from mockclaude import MockClaude, files
    from mockclaude.api import sse
    from mockclaude.api.catalog.models import ModelTable
    from mockclaude.api.secrets.hiding import Secrets
    from mockclaude.cassette.exchange import Exchange
    from mockclaude.cassette.format.encoding import Encoder
    from mockclaude.cassette.format.folding import fold, unfold
    from mockclaude.cassette.readers.vcrpy import to_vcrpy
    from mockclaude.cassette.scrub import scrubbed
    from mockclaude.checks.policy import Policy
    from mockclaude.double.audit import audit
    from mockclaude.views.terminal import transcript

from tests.support import PARAMS, ROOT, post

FOLDER = Path(tempfile.mkdtemp())
EXAMPLE = ROOT / "tests/data/version_1.json"
NEWEST = ROOT / "tests/data/version_3.json"


def use(exchanges):
    Encoder(scrubbed(exchanges, Secrets())).text()
    transcript([each.record for each in audit(exchanges, Policy(), ModelTable())])


def read_sse(data):
    events = sse.parse(data.decode("utf-8", "surrogateescape"))
    assert unfold(fold(events)) == events
    use([Exchange(request={"messages": []}, events=events)])


def read_file(data):
    path = FOLDER / ("a.json" if data.startswith(b"{") else "a.yaml")
    path.write_bytes(data)
    with suppress(files.BadFile):
        use(files.load(path).exchanges)
        for stream in (False, True):
            claude = MockClaude(scenario=path)
            claude._double.handle(REQUESTS[stream])
            assert "internal-error" not in [finding.rule for finding in claude.findings], claude.findings


def captured(stream):
    claude, seen = MockClaude(auto=True), []
    handle = claude._double.handle
    claude._run.handle = lambda request: seen.append(request) or handle(request)
    post(claude, stream=stream, **PARAMS)
    return seen[0]


REQUESTS = [captured(False), captured(True)]
RECORDED = files.load(EXAMPLE).exchanges
FULL = b"""conversations:
- when: {user: a}
  replies:
  - &a {content: [{type: x}, {type: fallback}], fault: end, at: 2, usage: {}}
  - {error: 429, times: 2, headers: {a: b}}
  - *a
"""
TARGETS = {
    "sse": (read_sse, [RECORDED[0].body()]),
    "cassette": (read_file, [EXAMPLE.read_bytes(), NEWEST.read_bytes(), to_vcrpy(RECORDED).encode()]),
    "scenario": (read_file, [FULL, *(path.read_bytes() for path in (ROOT / "cassettes").glob("*.yaml"))]),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv[1]]
    (FOLDER / "seeds").mkdir()
    for index, seed in enumerate(seeds):
        (FOLDER / "seeds" / str(index)).write_bytes(seed)
    atheris.Setup([sys.argv[0], str(FOLDER / "seeds"), f"-artifact_prefix={FOLDER}/", *sys.argv[2:]], target)
    atheris.Fuzz()
