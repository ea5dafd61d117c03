"""Histories that release 0.1.0 signed, as users keep them in fixtures. The data file is never edited."""

import json
import marshal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import MockClaude
from mockclaude.api import values
from tests.support import ROOT, post, rules
from tests.test_properties import ANY_TEXT, json_values

SAVED = json.loads((ROOT / "tests/data/signed_0.1.0.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("saved", SAVED, ids=lambda saved: saved["request"]["model"])
def test_it_verifies(saved):
    claude = MockClaude(auto=True)
    response = post(claude, saved["request"])
    assert response.status_code == 200, response.text
    assert claude.findings == []


def test_it_is_still_bound_to_its_prefix():
    claude = MockClaude(auto=True)
    post(claude, {**SAVED[0]["request"], "system": "Another."})
    assert rules(claude) == ["prefix-mismatch"]


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the form is that of marshal up to Python 3.14")
@given(json_values(ANY_TEXT) | st.sampled_from([2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**45, -0.0]))
def test_the_hashed_form_is_the_one_that_release_used(value):
    assert values.write(value) == values.stable_bytes(value) == marshal.dumps(value, 2)


def test_it_verifies_on_a_python_whose_marshal_has_changed():
    program = """
import marshal
dumps, loads = marshal.dumps, marshal.loads
marshal.dumps = lambda value, version=2: b"!" + dumps(value, 2)
marshal.loads = lambda data: loads(bytes(data).removeprefix(b"!"))

from tests import test_signed_histories as here
for saved in here.SAVED:
    here.test_it_verifies(saved)
here.test_it_is_still_bound_to_its_prefix()
"""
    # -B, or the changed form would be written to .pyc files.
    subprocess.run([sys.executable, "-B", "-c", program], cwd=ROOT, check=True)
