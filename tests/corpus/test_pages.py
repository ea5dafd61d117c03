import gzip
import json
import re

import pytest

from mockclaude import files
from mockclaude.api.catalog.models import ModelTable
from mockclaude.checks.policy import Policy
from mockclaude.double.audit import audit
from mockclaude.views.page import static_page
from tests.cassette.recordings import from_vcrpy
from tests.corpus import reading
from tests.corpus.test_bedrock_invoke import interaction

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def test_every_kind_of_cassette_is_a_page_with_all_of_its_requests_and_findings():
    every = [(cassette.path, cassette.exchanges) for cassette in reading.varied()]
    saved = (path for path in (reading.folder() / "files").rglob("*.*") if path.suffix != ".tsv")
    every += [(path, files.load(path).exchanges) for path in saved]
    for path in (reading.folder() / "bedrock").glob("*.jsonl.gz"):
        for entry in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            every.append((entry["path"], from_vcrpy({"interactions": list(map(interaction, entry["exchanges"]))})))
    for name, exchanges in every:
        audited = list(audit(exchanges, Policy(), ModelTable()))
        page = static_page("", [each.record for each in audited])
        shown = [len(re.findall(f'<(?:a|div) class="{kind}[ "]', page)) for kind in ("row", "request", "finding")]
        assert shown == [len(exchanges), len(exchanges), sum(len(each.findings) for each in audited)], name
