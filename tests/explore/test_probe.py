"""`mockclaude.probe`: what it tries, what it calls, what it says, and what it leaves behind."""

import asyncio
import json
import sys
import threading
import time
from datetime import datetime
from time import sleep

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import CheckFailed, MockClaude, probe
from mockclaude.explore.kinds import KINDS
from mockclaude.explore.situation import Place, Variation, read_situation, save_situation, to_text
from tests.explore.apps import REFUND, REFUNDS, AsyncChat, Chat, probed, rules_in
from tests.support import tool


def test_a_correct_chat_passes_within_200_runs_and_leaves_nothing_behind(capsys):
    def state():
        return time.sleep, time.time, time.monotonic, threading.Event.wait, sys.getprofile(), threading.getprofile()

    class Talkative(Chat):
        def send(self, text):
            print("Working.")
            self.is_busy = False
            return super().send(text)

    before = state()
    report = probe(lambda: Talkative(thinking={"type": "adaptive"}).send, tools=["refund"])
    assert report.runs <= 200 and report.advice == [] and not report.unconfirmed
    tried = {variation.kind.name for situation in report.tried for variation in situation}
    assert tried | report.not_tried.keys() >= {name for name, kind in KINDS.items() if not kind.on_request}
    assert state() == before
    assert capsys.readouterr().out == "Working.\n" * 4  # only the plain run is heard


def test_each_cause_is_told_once_with_its_line_and_can_be_repeated(tmp_path):
    def start():
        return Chat("runs-any-call", "parses-the-text").send

    with pytest.raises(CheckFailed) as caught:
        probe(start, tools="refund", turns="Refund it.", runs=20, save=tmp_path)
    report = caught.value.report
    assert report.runs <= 20
    assert sorted(cause.rule for cause in report.faults) == ["crash", "side-effect-unfinished"]
    assert "Request 1 was cut by max_tokens inside the call of `refund`. " in str(caught.value)
    assert "the limit of 20 runs was reached" in str(caught.value)
    for cause in report.faults:
        assert "apps.py:" in cause.line
        for situation in (cause.situation, cause.saved_as):
            assert rules_in(probed(start, turns="Refund it.", situation=situation)) == [cause.rule]

    [crash] = [cause for cause in report.faults if cause.rule == "crash"]
    with pytest.raises(json.JSONDecodeError), MockClaude(scenario=crash.saved_as.with_suffix(".scenario.yaml")):
        start()("Refund it.")


def test_the_same_seed_gives_the_same_result():
    def tried(seed):
        return probed(lambda: Chat(tools=[]).send, tools=(), turns="Hi", seed=seed).to_json()

    assert tried(1) == tried(1) != tried(2)


def test_only_named_tools_are_called():
    REFUNDS.clear()
    report = probed(lambda: Chat(tools=[REFUND, tool("look_up", order="string")]).send, tools="look_up", turns="Hi")
    assert len(report.tried) > 50 and REFUNDS == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"tools": ["refnd"]}, "Did you mean 'refund'"),
        ({"tools": [len]}, "tools takes strings"),
        ({"turns": []}, "at least one text"),
        ({"runs": 1}, "at least 2"),
        ({"situation": "cut-cal@1"}, "Did you mean 'cut-call'"),
        ({"situation": "cut-call@0"}, "turns counted from 1"),
        ({"situation": "gone.json"}, "gone.json"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        probe(lambda: Chat().send, **arguments)


def test_a_forced_tool_must_be_named():
    with pytest.raises(ValueError, match="forces a call of refund"):
        probe(lambda: Chat(tool_choice={"type": "tool", "name": "refund"}).send)


def test_it_works_inside_a_running_loop_and_an_hour_of_sleep_is_skipped():
    async def test():
        return probe(lambda: AsyncChat().send, tools=["refund"], situation="rate-limit@1")

    assert len(asyncio.run(test()).tried) == 1


def by_an_imported_name(seconds):
    sleep(seconds)


def by_a_default(seconds, sleep=time.sleep):
    sleep(seconds)


def by_an_event(seconds):
    threading.Event().wait(seconds)


@pytest.mark.parametrize("wait", [by_an_imported_name, by_a_default, by_an_event])
def test_a_wait_is_skipped_however_it_is_spelt(wait):
    seen = []

    class Patient(Chat):
        def wait(self, error, attempt):
            start = time.monotonic()
            wait(900)
            seen.append(time.monotonic() - start)

    assert rules_in(probed(lambda: Patient().send, situation="overloaded@1")) == []
    assert seen[0] >= 900


def test_the_next_day_moves_the_apps_date():
    class Dated(Chat):
        def fetch(self, messages):
            self.settings["system"] = f"It is {datetime.now():%A}."
            return super().fetch(messages)

    report = probed(lambda: Dated(model="claude-fable-5-1").send, situation="next-day@1")
    assert rules_in(report) == ["prefix-mismatch"]


places = st.builds(Place, st.integers(1, 999), st.integers(1, 99), st.sampled_from(["", "9f3c0a"]))
situations = st.lists(st.builds(Variation, st.sampled_from(list(KINDS.values())), st.none() | places), max_size=4)


@given(situations.map(tuple))
def test_a_situation_survives_its_text(situation):
    assert read_situation(to_text(situation)) == read_situation(f" {to_text(situation).upper()} ") == situation


def test_a_saved_situation_opens_as_an_editor_leaves_it(tmp_path):
    situation = read_situation("overloaded@2, drop@2.2")
    path = tmp_path / "a.json"
    save_situation(situation, path, "About it.")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_situation(path) == read_situation(str(path)) == situation
    path.write_text(json.dumps({"format": "mockclaude-situation", "version": 2, "situation": "drop"}))
    with pytest.raises(ValueError, match="its version is 2"):
        read_situation(path)
