import socket
import threading
from importlib import import_module
from unittest.mock import patch

import httpx
import pytest

from mockclaude import CheckFailed, MockClaude, watch
from mockclaude.adapters.intercept.guard import guarding
from mockclaude.adapters.intercept.stragglers import take_late
from mockclaude.api import schema
from mockclaude.checks.rules import exploring
from mockclaude.checks.table import RULES
from tests.checks import cases, situations
from tests.support import HEADERS, ROOT, post, rules


def watch_that_fails(url):
    with watch() as watched:
        httpx.post(url, content=iter([b"{}"]), headers={**HEADERS, "content-length": "2"})  # readable only once
    return watched.findings


def guard_that_blocks(url):
    findings = []
    with guarding(findings.append):
        httpx.post(url, json={})
    return findings


def thread_that_is_late(url):
    go = threading.Event()
    thread = threading.Thread(target=lambda: go.wait(30) and httpx.post(url, json={}))
    with MockClaude():
        thread.start()
    go.set()
    thread.join()
    return take_late()


def client_that_no_patch_knows(url):
    with pytest.raises(CheckFailed), MockClaude() as claude, pytest.raises(OSError):
        socket.getaddrinfo("mockclaude.invalid", 443, flags=socket.AI_NUMERICHOST)  # which asks no resolver
    return claude.findings


# Every file whose name ends in cases.py adds its own.
MODULES = [
    import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    for path in sorted((ROOT / "tests").rglob("*cases.py"))
]
CASES = {rule: pair for module in MODULES for rule, pair in module.CASES.items()}
SITUATIONS = {
    rule: setup for module in [situations, *MODULES] for rule, setup in getattr(module, "SITUATIONS", {}).items()
}
WITHOUT_A_DOUBLE = {
    "watch-incomplete": watch_that_fails,
    "live-api-blocked": guard_that_blocks,
    "request-after-test": thread_that_is_late,
    "client-not-intercepted": client_that_no_patch_knows,
}
UNANSWERABLE = ("body-", "thread-not-found", "batch-", "converse-malformed")  # no reply can be made, waived or not


def send(rule, case, **arguments):
    claude = MockClaude(auto=True, strict_models=rule == "model-not-found", **arguments)
    return claude, case(claude) if callable(case) else post(claude, **case)


def test_every_rule_has_its_cases():
    oracles = {rule.id for rule in exploring.FAMILY.rules}  # tests/explore/test_oracles.py has theirs
    assert {*CASES, *SITUATIONS, *WITHOUT_A_DOUBLE, *situations.OF_A_SERVER, *oracles} == RULES.keys()


@pytest.mark.parametrize("rule", situations.OF_A_SERVER)
def test_it_fails_a_server(rule):
    assert [finding.rule for finding in situations.OF_A_SERVER[rule]().failures] == [rule]


@pytest.mark.parametrize("rule", WITHOUT_A_DOUBLE)
def test_it_fires_without_a_double(rule, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    assert [finding.rule for finding in WITHOUT_A_DOUBLE[rule](f"{upstream.url}/v1/messages")] == [rule]


@pytest.mark.parametrize("rule", SITUATIONS)
def test_it_fires_in_its_situation(rule, tmp_path, recwarn):
    report = ""
    try:
        SITUATIONS[rule](tmp_path).verify()
    except CheckFailed as failure:
        report = str(failure)
    assert f"[{rule}]" in (str([str(each.message) for each in recwarn]) if RULES[rule].verdict == "notice" else report)


@pytest.mark.parametrize("rule", CASES)
def test_it_fires(rule):
    claude, response = send(rule, CASES[rule][0])
    if RULES[rule].verdict == "notice":
        assert response.status_code == 200
        assert rule in rules(claude)
        return
    assert [finding.rule for finding in claude.findings if finding.verdict != "notice"] == [rule]
    assert response.status_code == RULES[rule].status
    assert (response.headers["x-mockclaude-rule"], response.headers["x-should-retry"]) == (rule, "false")
    assert response.json().get("error", response.json())["message"].startswith("mockclaude:") == (
        RULES[rule].verdict != "rejected"
    )


@pytest.mark.parametrize("rule", CASES)
def test_its_near_miss_passes(rule):
    claude, response = send(rule, CASES[rule][1])
    assert (claude.findings, response.status_code) == ([], 200)


@pytest.mark.parametrize("rule", CASES)
def test_it_can_be_waived(rule):
    claude, response = send(rule, CASES[rule][0], allow=[rule])
    assert rule not in rules(claude)
    refusing = [finding.rule for finding in claude.findings if finding.verdict != "notice"]  # it may break others too
    if rule.startswith((*UNANSWERABLE, "reply-failed", "route-unsupported")):
        refusing.append(rule)
    assert response.status_code == (RULES[refusing[0]].status if refusing else 200)


@pytest.mark.parametrize("rule", [rule for rule in CASES if RULES[rule].verdict in ("rejected", "altered")])
def test_it_is_off_with_check_off(rule):
    claude, response = send(rule, CASES[rule][0], check="off")
    assert not [finding for finding in claude.findings if finding.verdict in ("rejected", "altered")]
    assert (response.status_code == 200) != rule.startswith(UNANSWERABLE)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("body-invalid-json", "The request body is not valid JSON: trailing comma at line 1 column 13"),
        ("field-type", "max_tokens: Input should be a valid integer"),
        ("field-null", "system: Input should be a valid array"),
        ("extra-field", "messages.1.content.0.text.parsed_output: Extra inputs are not permitted"),
        ("model-empty", "model: String should have at least 1 character"),
        ("service-tier-invalid", "service_tier: Input should be 'auto' or 'standard_only'"),
        ("effort-invalid", "output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'"),
        ("budget-too-small", "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"),
        ("thinking-config-extra-field", "thinking.adaptive.budget_tokens: Extra inputs are not permitted"),
        ("signature-missing", "messages.1.content.0.thinking.signature: Field required"),
        ("signature-invalid", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("tool-use-id-pattern", "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"),
        ("tool-name-pattern", "tools.0.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"),
        ("sampling-removed", "temperature: Extra inputs are not permitted"),
        ("user-id-too-long", "metadata.user_id: over 512 characters (mockclaude's wording)"),
        (
            "thinking-type-unknown",
            "thinking: Input tag 'on' found using 'type' does not match any of the expected tags: "
            "'adaptive', 'between_tools', 'disabled', 'enabled'",
        ),
        (
            "disabled-unsupported",
            'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead of {"type": '
            '"disabled"}. The model does not think before responding. The short updates it writes between tool calls '
            "come back as thinking blocks.",
        ),
    ],
)
def test_the_apis_words(rule, message):
    assert send(rule, CASES[rule][0])[1].json()["error"]["message"] == message


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("auth-missing", "field-type"),
        ("version-invalid", "output-format-deprecated"),
        ("mcp-needs-beta", "model-empty"),
        ("model-empty", "tool-name-pattern"),
        ("field-type", "service-tier-invalid"),
        ("service-tier-invalid", "messages-empty"),
        ("system-message-first", "sampling-removed"),
        ("sampling-removed", "tools-all-deferred"),
    ],
)
def test_the_recorded_order(first, second):
    claude, _ = send(first, CASES[second][0] | CASES[first][0])
    assert rules(claude) == [first]


def test_the_api_counts_folded_messages_and_the_finding_counts_them_as_sent():
    claude, response = send("", cases.then(cases.user(cases.result("a"))))
    assert response.json()["error"]["message"].startswith("messages.0.content.1: unexpected `tool_use_id`")
    assert claude.findings[0].path == "messages.1.content.0"


def test_an_unknown_key_of_any_spelling_is_named():
    assert send("", {"~yes": 1})[1].json()["error"]["message"] == "~yes: Extra inputs are not permitted"


def test_an_error_code_reaches_the_body():
    _, response = send("", CASES["thread-unsupported"][0])
    details = {"error_code": "thread_unsupported_request", "unsupported": ["context_management"]}
    assert response.json()["error"]["details"] == details


@pytest.mark.parametrize("rule", CASES)
def test_validating_a_body_in_one_call_gives_the_verdict_of_validating_each_field(rule):
    def verdicts():
        return [[(each.rule, each.path) for each in send(rule, case)[0].findings] for case in CASES[rule]]

    at_once = verdicts()
    with patch.object(schema, "is_well_formed", return_value=False):
        assert verdicts() == at_once
