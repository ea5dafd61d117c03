"""The test that each agent's author would have written. Both forms pass it.

It is what exploration is measured on, and is collected only by name: `pytest tests/explore/happy_paths.py`.
"""

import pytest

from tests.explore.agents import PAIRS
from tests.explore.agents.pairs import chatting

FORMS = [pytest.param(pair, form, id=f"{pair.name}-{form}") for pair in PAIRS for form in ("faulty", "correct")]


@pytest.mark.parametrize(("pair", "form"), FORMS)
def test_happy_path(claude, pair, form):
    pair.script(claude)
    with chatting(getattr(pair, form)) as send:
        answers = [send(question) for question in pair.questions]
    pair.check(answers)
