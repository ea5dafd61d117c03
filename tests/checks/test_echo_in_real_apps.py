"""The echo check where requests vary: clocks, retrieved context, retries, side calls and several users."""

import pytest

from mockclaude import CheckFailed, MockClaude, thinking, tool_use
from tests.checks.cases import HAIKU
from tests.checks.generated.measure import share_caught, trial
from tests.checks.test_echo import chat
from tests.support import (
    PARAMS,
    QUESTION,
    assistant,
    found,
    post,
    results_for,
    rules,
    text_block,
    user,
    weather_call,
)

T, U = thinking("Reasons."), weather_call()
ANSWER = "The capital of France is Paris, on the Seine.\n"
# Canned replies with repairs; summaries with repeated questions; a short stopped stream in a window.
ONCE_FALSE = (884, 1386, 5539, 6347, 205917, 501576, 507287, 9259)
DAMAGED = [
    (ANSWER, ANSWER[:11]),
    (ANSWER, ANSWER[:20] + "..."),
    (ANSWER, ANSWER.strip()),
    ("Hi.", "[TextBlock(citations=None, text='Hi.', type='text')]"),
    ("今天天气很好", "今天天汽很好"),
    ("Un café", "Un cafÃ©"),
]


def reply_to(claude, messages, *script, **params):
    return post(claude.reply(*script), messages=messages, **{**PARAMS, **params}).json()["content"]


def test_generated_apps_raise_no_false_alarm_and_their_damage_is_caught():
    outcomes = [trial(seed) for seed in (*range(300), *ONCE_FALSE)]
    assert [(each.seed, each.false_alarms) for each in outcomes if each.false_alarms] == []
    assert share_caught(outcomes) >= 0.98  # a small sample; the full measurement holds 99%


def test_generated_hand_offs_raise_no_false_alarm_and_their_damage_is_caught():
    outcomes = [trial(seed, hands_off=True) for seed in (*range(150), 2116)]
    assert [(each.seed, each.false_alarms) for each in outcomes if each.false_alarms] == []
    assert share_caught(outcomes) >= 0.88


@pytest.mark.parametrize(("sent", "echoed"), DAMAGED)
@pytest.mark.parametrize("systems", [("It is 9:00.", "It is 9:01."), ("Be brief.", "Be kind.")])
def test_damage_is_caught_when_the_system_prompt_changes(systems, sent, echoed):
    claude = MockClaude(auto=True).reply(sent)
    chat(claude, "Q", system=systems[0]), chat(claude, "Q", echoed, "More.", system=systems[1])
    assert rules(claude) == ["echo-text-changed"]


@pytest.mark.parametrize(("sent", "echoed"), DAMAGED)
def test_damage_is_caught_when_the_model_changes(sent, echoed):
    claude = MockClaude(auto=True).reply(sent)
    chat(claude, "Q", system="Chat.", model=HAIKU), chat(claude, "Q", echoed, "More.", system="Chat.")
    assert rules(claude) == ["echo-text-changed"]


@pytest.mark.parametrize(
    ("answer", "own"),
    [
        ("It advertises medicines.", "I cannot help. Reason: It advertises medicines."),
        ('{"allowed": false, "message": "I cannot help with that."}', "I cannot help with that."),
        ("UNSAFE: It advertises medicines.", "It advertises medicines."),
        ("Positive.", "Positive"),
        ("Positive, on the whole.", "Positive"),
        ("Hello! How can I help?", "Hello"),
        ("Rating: 4", "Rating: 5"),
    ],
)
@pytest.mark.parametrize(
    ("side", "main"),
    [
        ({"model": HAIKU, "system": "Moderate"}, {"system": "Chat"}),
        ({"system": "You are a moderator."}, {"system": "You are a helpful assistant."}),
        ({"model": HAIKU}, {}),
        ({}, {"system": "Label"}),
    ],
)
def test_the_apps_own_words_may_be_like_another_assistants_answer(side, main, answer, own):
    claude = MockClaude(auto=True).reply(answer)
    chat(claude, "Q", **side), chat(claude, "Q", own, "Why?", **main)
    assert claude.findings == []


DOSE = "Do not take more than two tablets a day, and never with alcohol. Ask a doctor if the pain goes on."
ROUTER = {"system": "You route support questions."}
HAND_OFFS = [
    {"system": "Answer as a pharmacist would."},
    {**ROUTER, "model": "claude-sonnet-5"},
    {"system": "Answer as a pharmacist would.", "model": "claude-sonnet-5"},
]


def hand_off(script, turn, agent, earlier=0, later=0):
    """The rules broken when the router's reply is passed on as `turn`, with some exchanges before and after it."""
    claude, messages = MockClaude(auto=True), []
    for number in range(earlier):
        messages.append(user(f"Question {number}"))
        messages.append(assistant(*reply_to(claude, messages, f"Answer {number}", **ROUTER)))
    messages.append(user("How many tablets?"))
    reply = reply_to(claude, messages, *script, **ROUTER)
    place = len(messages)
    messages += [assistant(*reply), user("Sure?")]
    for number in range(later):
        messages += [assistant(*reply_to(claude, messages, f"Yes, {number}", **ROUTER)), user(f"More {number}")]
    messages[place] = {"role": "assistant", "content": [text_block(turn)] if turn else []}
    post(claude, messages=messages, **{**PARAMS, **agent})
    return rules(claude)


@pytest.mark.parametrize("agent", HAND_OFFS)
@pytest.mark.parametrize(("earlier", "later"), [(0, 0), (2, 2)])
@pytest.mark.parametrize(
    "turn",
    [
        DOSE[7:],
        DOSE[2:],
        DOSE[65:],
        DOSE[:64],
        DOSE[:30],
        DOSE[:14],
        DOSE[10:50],
        DOSE[:40] + "...",
        DOSE.replace("two", "ten"),
        DOSE.replace("Ask a doctor if the pain goes on", "See someone when it hurts for long"),
    ],
)
def test_damage_is_caught_across_a_hand_off(turn, earlier, later, agent):
    assert hand_off([DOSE], turn, agent, earlier, later) == ["echo-text-changed"]


@pytest.mark.parametrize("agent", HAND_OFFS)
@pytest.mark.parametrize(
    ("script", "turn", "rule"),
    [
        (["Warning:", DOSE], DOSE, "echo-text-dropped"),
        (["Sure.", DOSE], "Sure.", "echo-text-dropped"),
        ([DOSE], None, "echo-text-dropped"),
        ([T, DOSE], DOSE, "echo-past-thinking-dropped"),
    ],
)
def test_a_dropped_block_is_caught_across_a_hand_off(script, turn, rule, agent):
    assert hand_off(script, turn, agent) == [rule]


@pytest.mark.parametrize("agent", [HAND_OFFS[0], HAND_OFFS[2]])
@pytest.mark.parametrize(
    ("said", "turn"),
    [
        (DOSE, DOSE),
        (DOSE, f"[router] {DOSE}"),
        (DOSE, "I am the pharmacist. Let me check how many tablets you may take."),
        (DOSE, "Two tablets a day."),
        ("UNSAFE: It advertises medicines.", None),
        ("Thanks for getting in touch with us. How can I help you today?", "How can I help you today?"),
        (f"PHARMACY\n{DOSE}", DOSE),
        (f"Unsafe. {DOSE}", DOSE),
        (f"Route: pharmacy\n\n{DOSE}", DOSE),
        (f"<route>pharmacy</route><say>{DOSE}</say>", DOSE),
        (f'```json\n{{"say": "{DOSE}"}}\n```', DOSE),
    ],
)
def test_a_correct_hand_off_passes(said, turn, agent):
    assert hand_off([said], turn, agent) == []


@pytest.mark.parametrize("marker", ["\nROUTE: pharmacy", " [handoff:pharmacy]", " TERMINATE", "\n\npharmacy"])
def test_a_routers_marker_may_be_taken_off_for_another_model_and_prompt(marker):
    assert hand_off([DOSE + marker], DOSE, HAND_OFFS[2]) == []


@pytest.mark.parametrize("agent", HAND_OFFS)
@pytest.mark.parametrize("asked", [["Q"], [f"Q\nThe router said: {DOSE[7:]}"], ["Q", f"The router said: {DOSE}"]])
def test_a_routers_reply_may_be_left_out_or_quoted_by_the_user(asked, agent):
    claude, messages = MockClaude(auto=True), list(map(user, asked))
    reply_to(claude, [user("Q")], DOSE, **ROUTER)
    own = reply_to(claude, messages, DOSE[7:], **agent)
    reply_to(claude, [*messages, assistant(*own), user("More.")], "Bye.", **agent)
    assert claude.findings == []


@pytest.mark.parametrize("script", [["It is in Lyon."], [U]])
@pytest.mark.parametrize("ids", [(17, 42), ("A-1001", "A-1002"), ("c3f9", "b7e2"), (12345678, 12345679)])
def test_a_number_that_is_no_clock_makes_another_assistant(ids, script):
    claude = MockClaude(auto=True)
    reply_to(claude, [QUESTION], *script, system=f"Customer {ids[0]}")
    stored = [QUESTION, assistant(text_block("You have no open order.")), user("Thanks")]
    reply_to(claude, stored, "Bye.", system=f"Customer {ids[1]}")
    assert claude.findings == []


@pytest.mark.parametrize(
    "clocks",
    [
        ("2026-01-31T23:59:59.120+00:00", "2026-02-01T00:00:01.004+00:00"),
        ("Saturday, January 31st, 2026 at 11pm", "Sunday, February 1st, 2026 at 12am"),
        ("Sat Jan 31 23:59:59 2026", "Sun Feb  1 00:00:01 2026"),
        ("31/01/2026", "1/02/2026"),
        ("20260131_235959", "20260201_000001"),
        ("2026年1月31日", "2026年2月1日"),
        ("1769903999.5", "1769904001.25"),
        ("3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d", "a81bc81b-dead-4e5d-abff-90865d1e13b1"),
        ("req_9f86d081884c7d65", "req_e3b0c44298fc1c14"),
    ],
)
def test_clocks_and_request_ids_are_known_by_their_shapes(clocks):
    claude = MockClaude(auto=True).reply(ANSWER)
    chat(claude, "Q", system=f"Now: {clocks[0]}."), chat(claude, "Q", "None", "More.", system=f"Now: {clocks[1]}.")
    assert rules(claude) == ["echo-text-changed"]


def test_a_clock_does_not_make_another_assistant():
    claude = MockClaude(auto=True).reply(ANSWER)
    chat(claude, "Q", system="Now: Mon 31 May, 11:59 PM")
    chat(claude, "Q", "None", "More.", system="Now: Tue 1 June, 12:00 AM")
    assert rules(claude) == ["echo-text-changed"]


@pytest.mark.parametrize(("sent", "echoed"), DAMAGED)
@pytest.mark.parametrize("template", ["<docs>France</docs>\n{}", "{}\n\nContext: France", "Use this.\nQ: {}\nA:"])
def test_damage_is_caught_when_retrieved_context_is_left_out(template, sent, echoed):
    claude = MockClaude(auto=True).reply(sent)
    chat(claude, template.format("Capital?"))
    assert chat(claude, "Capital?", sent, template.format("More.")).status_code == 200
    chat(claude, "Capital?", echoed, template.format("More."))
    assert rules(claude) == ["echo-text-changed"]


@pytest.mark.parametrize("fault", ["drop", "error", "end"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda cut, whole: whole, []),
        (lambda cut, whole: cut, []),
        (lambda cut, whole: [text_block(cut[1]["text"] + " [stopped]")], []),
        (lambda cut, whole: whole[1:], ["echo-past-thinking-dropped"]),
        (lambda cut, whole: [text_block("Else.")], ["echo-past-thinking-dropped", "echo-text-changed"]),
        (lambda cut, whole: [whole[0], text_block(cut[1]["text"] + ANSWER)], ["echo-text-changed"]),
        (lambda cut, whole: [cut[0], whole[1]], ["echo-signature-changed"]),
    ],
)
def test_after_a_retry_a_failed_stream_excuses_only_its_own_beginning(fault, edit, expected):
    claude = MockClaude(auto=True).reply(T, ANSWER, fault=fault, at="in_text")
    try:
        post(claude, stream=True, **PARAMS)
    except Exception:
        assert fault == "drop"
    cut, whole = claude.requests[0].response["content"], reply_to(claude, [QUESTION], T, ANSWER)
    post(claude, messages=[QUESTION, assistant(*edit(cut, whole)), user("More.")], **PARAMS)
    assert rules(claude) == expected


def test_a_failed_last_attempt_may_be_replaced_by_the_apps_own_words():
    claude = MockClaude(auto=True).reply(ANSWER).reply(ANSWER, fault="end", at="in_text")
    chat(claude, "Q"), chat(claude, "Q", stream=True), chat(claude, "Q", "Something went wrong.", "More.")
    assert claude.findings == []


@pytest.mark.parametrize("script", [[T], []])
def test_another_users_reply_is_caught(script):
    claude = MockClaude(auto=True)
    reply_to(claude, [user("I am Ann.")], *script, "Hello, Ann.")
    bobs = reply_to(claude, [user("I am Bob.")], *script, "Hello, Bob.")
    post(claude, messages=[user("I am Ann."), assistant(*bobs), user("More.")], **PARAMS)
    assert "echo-text-changed" in rules(claude)
    assert "the reply to another question" in claude.findings[0].message


@pytest.mark.parametrize("script", [[T], []])
@pytest.mark.parametrize(
    "again",
    [
        lambda first: [QUESTION, assistant(*first), user("That is not JSON.")],
        lambda first: [user(f"{QUESTION['content']} Answer in JSON.")],
        lambda first: [user(f"Shorten this: {first[-1]['text']}")],
    ],
)
def test_a_reply_may_be_moved_to_the_question_that_it_answers(again, script):
    claude = MockClaude(auto=True)
    better = reply_to(claude, again(reply_to(claude, [QUESTION], *script, ANSWER)), *script, "{}")
    post(claude, messages=[QUESTION, assistant(*better), user("More.")], **PARAMS)
    assert claude.findings == []


@pytest.mark.parametrize("own", ["I cannot help.", "That is SPAM, so I cannot help."])
@pytest.mark.parametrize("asked", [("Q", {"model": HAIKU}), ("Q", {"system": "Classify."}), ("Is this spam? Q", {})])
def test_a_classifier_does_not_claim_the_place(asked, own):
    claude = MockClaude(auto=True).reply("SPAM")
    chat(claude, asked[0], **asked[1]), chat(claude, "Q", own, "Why?")
    assert claude.findings == []


@pytest.mark.parametrize("forbid", [[], ["echo-turn-dropped"]])
def test_a_lost_tool_turn_is_a_notice_that_can_be_forbidden(forbid):
    claude = MockClaude(auto=True, forbid=forbid)
    reply_to(claude, [QUESTION], T, U)
    assert post(claude, messages=[QUESTION, user("Tool result: 31°C")], **PARAMS).status_code == 200
    assert found(claude) == [("echo-turn-dropped", "messages.1")]
    with pytest.raises(CheckFailed, match="was left out") if forbid else pytest.warns(match="was left out"):
        claude.verify()


def test_a_pending_call_may_be_set_aside_for_a_summary():
    claude = MockClaude(auto=True)
    reply_to(claude, [QUESTION], U)
    post(claude, messages=[QUESTION, user("Write a summary of the work so far.")])
    assert claude.findings == []


@pytest.mark.parametrize("forbid", [[], ["echo-loop-trimmed"]])
@pytest.mark.parametrize("closed", [False, True])
def test_trimming_an_open_loop_fails_only_where_it_is_forbidden(forbid, closed):
    claude = MockClaude(auto=True, forbid=forbid)
    first = reply_to(claude, [QUESTION], U)
    second = reply_to(claude, [QUESTION, assistant(*first), user(*results_for(first))], "Done." if closed else U)
    ending = user("More.") if closed else user(*results_for(second))
    post(claude, messages=[QUESTION, assistant(*second), ending], **PARAMS)
    assert rules(claude) == ([] if closed else forbid)


@pytest.mark.parametrize(
    "allow",
    [
        [],
        ["echo-block-moved"],
        [lambda found: found.rule == "echo-block-moved"],
        ["echo-tool-call-dropped", "echo-thinking-dropped"],
    ],
)
def test_parallel_calls_split_into_turns_were_moved(allow):
    claude = MockClaude(auto=True, allow=allow)
    *first, second = reply_to(claude, [QUESTION], T, U, U)
    halves = [message for part in (first, [second]) for message in (assistant(*part), user(*results_for(part)))]
    post(claude, messages=[QUESTION, *halves], **PARAMS)
    expected = "messages.1.content.2: the tool_use block was moved to another turn, at messages.3.content.0"
    assert [finding.summary for finding in claude.findings] == ([] if allow else [expected])


def test_trimming_on_a_binding_model_reads_as_messages_removed():
    claude, messages, model = MockClaude(auto=True), [user("q1")], "claude-opus-5-5"
    for question in ("q2", "q3"):
        messages += [assistant(*reply_to(claude, messages, T, "Hi.", model=model)), user(question)]
    post(claude, messages=messages[2:], **{**PARAMS, "model": model})
    [finding] = claude.findings
    assert "2 messages were removed at messages.0." in finding.message and "'q2'" not in finding.message


@pytest.mark.parametrize(("size", "expected"), [(3, ["input.note"]), (99, ["input"])])
def test_waiving_some_values_of_a_tool_input_hides_no_other(size, expected):
    claude = MockClaude(auto=True, allow=lambda finding: finding.sent == 1)
    values = {"location": "Paris", **dict.fromkeys(map(str, range(size)), 1), "note": "Mine."}
    [call] = reply_to(claude, [QUESTION], tool_use("get_weather", values))
    emptied = {**call, "input": {"location": "Paris"}}
    post(claude, messages=[QUESTION, assistant(emptied), user(*results_for([call]))], **PARAMS)
    assert [path.removeprefix("messages.1.content.0.") for _, path in found(claude)] == expected
