import json

import anthropic
import httpx
import pytest
import vcr

from mockclaude import CheckFailed, MockClaude, files, thinking, watch
from mockclaude.cassette.format.encoding import Encoder
from tests.corpus import reading
from tests.support import HEADERS, PARAMS, QUESTION, ask, assistant, blocks, cli_in_process, rules, running, sdk, user


def batches(claude):
    return claude.client(_strict_response_validation=True).messages.batches


def entries(ids, **params):
    return [{"custom_id": id, "params": {**PARAMS, "messages": [user(id)], **params}} for id in ids]


def results(api, id):
    return {each.custom_id: each.result for each in api.results(id)}


@pytest.mark.parametrize("serve", [False, True])
def test_a_batch_from_creation_to_deletion(serve):
    with MockClaude(serve=serve) as claude:
        api = batches(claude)
        created = api.create(requests=entries("abcd"))
        claude.error(429, when="b").reply(lambda request: request.user_text.upper(), times=3)
        assert (created.processing_status, created.request_counts.processing, created.results_url) == (
            "in_progress",
            4,
            None,
        )
        with pytest.raises(anthropic.BadRequestError):
            api.delete(created.id)
        ended = api.retrieve(created.id)
        assert (ended.processing_status, ended.request_counts.succeeded, ended.request_counts.errored) == (
            "ended",
            3,
            1,
        )
        got = results(api, created.id)
        assert list(got) != sorted(got) == list("abcd") and got["b"].error.error.type == "rate_limit_error"
        assert (got["c"].message.content[0].text, got["c"].message.usage.service_tier) == ("C", "batch")
        assert api.delete(created.id).type == "message_batch_deleted"
        with pytest.raises(anthropic.NotFoundError):
            api.retrieve(created.id)


@pytest.mark.parametrize("seed", range(6))
def test_even_two_results_are_out_of_order(seed):
    api = batches(MockClaude(auto=True, seed=seed))
    assert list(results(api, api.create(requests=entries("ab")).id)) == ["b", "a"]


def test_a_bad_entry_is_errored_and_found_and_the_others_succeed():
    claude = MockClaude(auto=True)
    api = batches(claude)
    got = results(
        api, api.create(requests=[*entries("a"), *entries("b", max_tokens=-1), *entries("c", stream=True)]).id
    )
    assert [got[id].type for id in "abc"] == ["succeeded", "errored", "errored"]
    assert [(each.rule, each.path) for each in claude.findings] == [
        ("max-tokens-negative", "requests.1.params.max_tokens"),
        ("batch-param-unsupported", "requests.2.params.stream"),
    ]
    with pytest.raises(CheckFailed, match=r"At requests\.1\.params\.max_tokens, entry b of msgbatch_"):
        claude.verify()


def test_long_output_is_for_batches_alone():
    claude, beta = MockClaude(auto=True), {"anthropic-beta": "output-300k-2026-03-24"}
    batches(claude).create(requests=entries("a", max_tokens=300_000), extra_headers=beta)
    assert claude.findings == []
    with pytest.raises(anthropic.BadRequestError):
        ask(claude.client(), max_tokens=300_000, extra_headers=beta, stream=True)


def test_the_echo_is_checked_from_a_batch_to_a_call_and_back():
    claude = MockClaude(check="api").reply(thinking("Hm."), "Yes.\n", times=None)
    api = batches(claude)
    content = blocks(results(api, api.create(requests=entries("a")).id)["a"].message)
    ask(claude.client(), [user("a"), assistant(*content[1:]), QUESTION])
    first, _ = blocks(ask(claude.client(), [user("b")]))
    api.create(
        requests=entries("b", messages=[user("b"), assistant(first, {"type": "text", "text": "Yes."}), QUESTION])
    )
    assert rules(claude) == ["echo-past-thinking-dropped", "echo-text-changed"]


def test_a_test_can_ask_for_polls_and_for_entries_that_never_ran():
    with MockClaude() as claude:
        api = batches(claude.batch(polls=2, expired=["a"], canceled="b").reply("Hi."))
        id = api.create(requests=entries("abc")).id
        assert [api.retrieve(id).processing_status for _ in range(3)] == ["in_progress", "in_progress", "ended"]
        assert {key: each.type for key, each in results(api, id).items()} == {
            "a": "expired",
            "b": "canceled",
            "c": "succeeded",
        }


def test_canceling_expiring_and_archiving_use_no_reply():
    with MockClaude() as claude:
        api = batches(claude)
        canceled, expired = (api.create(requests=entries("a")).id for _ in range(2))
        assert api.cancel(canceled).processing_status == "canceling"
        assert api.retrieve(canceled).request_counts.canceled == 1
        claude.advance(24 * 3600)
        assert results(api, expired)["a"].type == "expired"
        claude.advance(29 * 24 * 3600)
        assert api.retrieve(expired).archived_at
        with pytest.raises(anthropic.NotFoundError, match="has no available results"):
            results(api, expired)


@pytest.mark.parametrize("replies", [0, 1])
def test_a_batch_that_is_never_polled_passes_with_or_without_its_replies(replies):
    with MockClaude() as claude:
        for _ in range(replies):
            claude.reply("Hi.")
        batches(claude).create(requests=entries("a"))
    assert claude.findings == []


def texts(api, id):
    return {key: each.message.content[0].text for key, each in results(api, id).items()}


def single(claude, question="z"):
    return ask(claude.client(), [user(question)]).content[0].text


@pytest.mark.parametrize("when", [None, "a"])
def test_entries_get_the_replies_that_were_queued_before_a_later_call_does(when):
    with MockClaude() as claude:
        api = batches(claude.reply("A", when=when, times=2).reply("B").reply("single"))
        first, second = (api.create(requests=entries(ids)).id for ids in (["a1", "a2"], "b"))
        assert single(claude, "a") == "single"
        assert (texts(api, second), texts(api, first)) == ({"b": "B"}, {"a1": "A", "a2": "A"})


def test_a_reply_that_is_queued_after_a_batch_goes_to_whoever_asks_first():
    with MockClaude() as claude:
        api = batches(claude)
        id = api.create(requests=entries("a")).id
        assert single(claude.reply("single").reply("A")) == "single"
        assert texts(api, id) == {"a": "A"}


@pytest.mark.parametrize("fate", ["canceled", "expired"])
def test_a_batch_that_never_runs_gives_its_replies_back_in_order(fate):
    with MockClaude() as claude:
        api = batches(claude.reply("1").reply("2", times=2).reply("3"))
        id = api.create(requests=entries("ab")).id
        if fate == "canceled":
            api.cancel(id)
        else:
            claude.advance(24 * 3600)
            api.retrieve(id)
        assert [single(claude) for _ in range(4)] == ["1", "2", "2", "3"]
        assert {each.type for each in results(api, id).values()} == {fate}


def test_an_entry_that_is_planned_to_expire_holds_no_reply():
    with MockClaude() as claude:
        batches(claude.batch(expired=["a"]).reply("single")).create(requests=entries("a"))
        assert single(claude) == "single"


def test_lists_are_newest_first_and_can_be_polled():
    api = batches(MockClaude(auto=True))
    ids = [api.create(requests=entries("a")).id for _ in range(5)][::-1]
    assert [(each.id, each.processing_status) for each in api.list(limit=2)] == [(id, "in_progress") for id in ids]
    assert [(each.id, each.processing_status) for each in api.list(before_id=ids[1])] == [(ids[0], "ended")]


def test_a_session_of_the_server_gets_its_own_results_and_plan():
    with running("serve") as process:
        url = f"{process.url}/_session/one"
        assert process.http.post(f"{url}/_mockclaude/batch", json={"polls": -1}).status_code == 400
        process.http.post(f"{url}/_mockclaude/batch", json={"expired": ["a"]})
        api = sdk(url).messages.batches
        assert results(api, api.create(requests=entries("a")).id)["a"].type == "expired"


@pytest.mark.parametrize("serve", [False, True])
def test_a_recorded_batch_replays_without_its_polls_and_is_checked(tmp_path, upstream, serve):
    def session(claude, edit=list):
        api, polls = batches(claude), 1
        id = api.create(requests=entries("ab")).id
        while api.retrieve(id).processing_status != "ended":
            polls += 1
        content = blocks(results(api, id)["a"].message)
        ask(claude.client(), [user("a"), assistant(*edit(content)), QUESTION])
        return polls, content, api.retrieve(id).results_url

    upstream.claude.batch(polls=30).reply(thinking("Hm."), "Yes.", times=3)
    with MockClaude(cassette=tmp_path / "a.json", record="all", upstream=upstream.url, serve=serve) as claude:
        polls, content, url = session(claude)
        assert url.startswith(str(claude.client().base_url))
    assert (polls, len(files.load(tmp_path / "a.json").exchanges)) == (31, 6)
    with MockClaude(cassette=tmp_path / "a.json", serve=serve) as claude:
        assert session(claude)[:2] == (1, content)
        assert batches(claude).retrieve(url.split("/")[-2]).results_url.startswith(str(claude.client().base_url))
    claude = MockClaude(cassette=tmp_path / "a.json", check="api")
    with pytest.raises(anthropic.BadRequestError):
        session(claude, lambda content: content[1:])
    assert "echo-past-thinking-dropped" in rules(claude)


@pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")
def test_the_corpus_batches_replay_with_no_wait(tmp_path):
    finished = 0
    for cassette in reading.cassettes():
        raw = [each for each in cassette.raw if "/batches" in each["path"]]
        if (
            not (
                cassette.usable
                and raw
                and raw[0]["method"] == "POST"
                and raw[-1]["path"].partition("?")[0].endswith("/results")
            )
            or raw[-1]["status"] != 200
        ):
            continue
        (tmp_path / "a.json").write_text(Encoder(cassette.exchanges).text(), "utf-8")
        claude = MockClaude(cassette=tmp_path / "a.json")
        with httpx.Client(transport=claude.transport(), base_url="http://double", headers=HEADERS) as client:
            client.post(raw[0]["path"], content=json.dumps(raw[0]["request"]))
            lines = client.get(raw[-1]["path"]).text.splitlines()
        assert len(lines) == len(raw[0]["request"]["requests"]) and all(
            each.verdict == "notice" for each in claude.findings
        )
        finished += 1
    assert finished >= 1


@pytest.fixture(scope="module")
def api_url():
    with running("serve", "--check", "api") as server:
        yield server.url


def follow_up_each(api_client, edit, *, as_read):
    """A batch with one bad entry, then a call that goes on from a result."""
    api = api_client.messages.batches
    id = api.create(requests=[*entries("ab"), *entries("c", temperature=7)]).id
    lines = api.results(api.retrieve(id).id)
    for line in lines if as_read else list(lines):
        if line.custom_id == "a":
            ask(api_client, [user("a"), assistant(*edit(blocks(line.result.message))), QUESTION])
            break


EDITS = pytest.mark.parametrize(
    ("edit", "found"), [(list, []), (lambda content: content[1:], ["echo-past-thinking-dropped"])]
)


@EDITS
@pytest.mark.parametrize("as_read", [False, True])
def test_a_watch_checks_entries_and_learns_their_replies(api_url, edit, found, as_read):
    with watch() as watched:
        follow_up_each(sdk(api_url), edit, as_read=as_read)
    assert watched.findings[0].path == "requests.2.params.temperature"
    assert "in follow_up_each" in watched.findings[0].origin
    assert rules(watched)[1:] == found


@EDITS
@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_check_does_the_same_in_a_cassette(api_url, tmp_path, edit, found, name):
    with vcr.use_cassette(tmp_path / "a.yaml"):
        follow_up_each(sdk(api_url), edit, as_read=False)
    cli_in_process("convert", tmp_path / "a.yaml", tmp_path / "a.json")
    checked = cli_in_process("check", "--format", "json", tmp_path / name)
    created, *_, last = exchanges = json.loads(checked.stdout)["files"][0]["exchanges"]
    assert checked.returncode == 1
    assert [(each["request"], each["path"]) for each in created["findings"]] == [(1, "requests.2.params.temperature")]
    assert [(each["request"], each["rule"]) for each in last["findings"]] == [(len(exchanges), rule) for rule in found]
    assert "temperature" in cli_in_process("show", tmp_path / name).stdout
