import pytest

from mockclaude.api.catalog.token_weights import TOKENIZERS
from tests.corpus import reading, tokens
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def test_the_weights_are_those_that_the_fit_gives():
    assert {generation: tokens.tokenizer(generation) for generation in TOKENIZERS} == TOKENIZERS


def test_the_published_errors_are_those_on_projects_left_out_of_the_fit():
    rows = tokens.table()
    assert "\n".join(rows) in (ROOT / "docs/reference/replies.md").read_text(encoding="utf-8")
    errors = {
        name: (float(median.rstrip("%")), float(ninetieth.rstrip("%")))
        for name, _, median, ninetieth in (row.strip("| ").split(" | ") for row in rows)
    }
    assert errors[tokens.TEXT][0] <= 3 and errors[tokens.TEXT][1] <= 15
    assert errors[tokens.INLINE_MEDIA][1] <= 30
