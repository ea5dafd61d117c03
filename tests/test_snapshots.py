"""No object that a test is given holds a key, however it is taken apart."""

import copy
import dataclasses
import gc
import os
import pickle
import subprocess
import sys
import weakref
from importlib.metadata import version
from types import FunctionType, ModuleType

import pytest
from syrupy.extensions.amber import AmberSnapshotExtension
from syrupy.extensions.json import JSONSnapshotExtension

from mockclaude import CheckFailed, MockClaude, ReceivedRequest, tool_use, watch
from mockclaude.api.secrets.hiding import Secrets
from mockclaude.api.secrets.known_values import hide_real_keys
from mockclaude.api.values import Difference
from mockclaude.checks import received
from mockclaude.checks.findings import describe
from mockclaude.checks.rule import hit
from tests.support import HEADERS, MODEL, WEATHER, assistant, post, results_for, user

KEY = "gateway-" + "q7Zk2Lm9Xw4Rt8Bv1Nc6"
SENT = {"x-api-key": KEY}
BODY = {"model": MODEL, "max_tokens": 100, "system": f"Use {KEY}", "messages": [user(f"My key is {KEY}")]}
DOCUMENTED = (
    "number platform method path headers body model system messages tools user_text tool_results "
    "status response usage findings"
)


def reachable(start):
    """Every string that the collector can reach from an object, short of the program's code."""
    seen, waiting = {}, [start]
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen[id(each)] = each
            waiting += gc.get_referents(each)
            waiting += each if isinstance(each, dict) else ()
    return [each for each in seen.values() if isinstance(each, str | bytes)]


WAYS = {
    "amber": lambda value: AmberSnapshotExtension().serialize(value),
    "json": lambda value: JSONSnapshotExtension().serialize(value),
    "asdict": dataclasses.asdict,
    "vars": vars,
    "pickle": pickle.dumps,
    "copy": lambda value: reachable(copy.copy(value)),
    "deepcopy": lambda value: reachable(copy.deepcopy(value)),
    "fields": lambda value: [getattr(value, field.name) for field in dataclasses.fields(value)],
    "collector": reachable,
    "repr": repr,
}


@pytest.fixture
def altered():
    """A double whose second request changed a tool input that holds the key."""
    claude = MockClaude().reply(tool_use("get_weather", {"location": KEY, KEY: 1})).reply("Done")
    content = post(claude, {**BODY, "tools": [WEATHER]}, headers=SENT).json()["content"]
    changed = [{**content[0], "input": {"location": f"{KEY} again"}}]
    messages = [*BODY["messages"], assistant(*changed), results_for(changed)]
    post(claude, {**BODY, "tools": [WEATHER], "messages": messages}, headers=SENT)
    assert claude.findings
    return claude


@pytest.mark.parametrize("take_apart", WAYS.values(), ids=WAYS)
def test_no_request_or_finding_holds_the_key(altered, take_apart):
    for each in [*altered.requests, *altered.findings]:
        assert KEY not in str(take_apart(each))


def test_nor_does_a_finding_about_a_short_mcp_token():
    secrets, path = Secrets(), "mcp_servers.0"
    server = {"name": "m", "authorization_token": "hunter2"}
    secrets.note({}, body={"mcp_servers": [server]})
    with secrets.in_force():
        finding = describe(hit("expected-not-found", path, text="differs", change=Difference(path, None, server)))
    assert finding.echoed == {"name": "m", "authorization_token": "[scrubbed]"}
    assert "hunter2" not in str(reachable(finding))


def test_nor_does_a_failure_or_the_double_s_repr(altered):
    with pytest.raises(CheckFailed) as failure:
        altered.verify()
    assert KEY not in str([failure.value.args, vars(failure.value), repr(altered)])


def test_nor_does_a_watched_request():
    with watch() as watched:
        MockClaude().reply("Hi").client(api_key=KEY).messages.create(**BODY)
    (request,) = watched.requests
    assert request.user_text == "My key is [scrubbed]"
    assert not any(KEY in str(take_apart(request)) for take_apart in WAYS.values())


def test_a_request_is_its_documented_attributes(altered):
    request = altered.requests[0]
    assert list(vars(request)) == list(dataclasses.asdict(request)) == DOCUMENTED.split()


@pytest.mark.skipif(int(version("syrupy").split(".")[0]) < 8, reason="an older syrupy may show only its repr")
def test_a_snapshot_shows_the_documented_attributes(altered):
    lines = WAYS["amber"](altered.requests[0]).splitlines()
    names = [line.strip().partition("=")[0] for line in lines if line.startswith("  ") and line[2].isalpha()]
    assert names == sorted(DOCUMENTED.split())


def test_copies_are_equal_and_other_requests_are_not(altered):
    first, second = altered.requests
    copies = [altered.requests[0], copy.copy(first), pickle.loads(pickle.dumps(first)), ReceivedRequest(**vars(first))]
    assert all(each == first and repr(each) == repr(first) for each in copies)
    assert len({first, second, *copies}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.status = 500


def test_what_a_test_typed_or_patched_stays(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", KEY)
    fake = "sk-ant-mockclaude-not-a-real-key"
    body = {**BODY, "system": fake}
    claude = MockClaude().reply("Hi")
    post(claude, body, headers={"x-api-key": fake})
    assert claude.requests[0].body == body


def test_a_variable_that_the_process_started_with_is_hidden():
    program = f"""
import os, httpx, mockclaude
claude = mockclaude.MockClaude().reply("Hi")
body = dict(model="{MODEL}", max_tokens=9, messages=[dict(role="user", content=os.environ["SERVICE_TOKEN"])])
httpx.Client(transport=claude.transport(), headers={HEADERS}).post("http://double/v1/messages", json=body)
print(claude.requests[0].user_text)
"""
    variables = {**os.environ, "SERVICE_TOKEN": KEY}
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True, check=True)
    assert done.stdout == "[scrubbed]\n"


def test_the_content_of_a_file_keeps_its_other_bytes():
    assert hide_real_keys(b"\xff" + KEY.encode(), SENT) == b"\xff[scrubbed]"


def test_a_kept_request_stays_live_and_keeps_nothing_alive():
    def run():
        kept = []
        claude = MockClaude().reply(lambda request: kept.append((request, request.status)) or "Hi")
        post(claude, BODY)
        assert [(request.status, then) for request, then in kept] == [(200, None)]
        return weakref.ref(claude), id(kept[0][0])

    double, key = run()
    gc.collect()
    assert double() is None
    assert key not in received._sources
