import json

import pytest

from mockclaude import THINK_TOOL, MockClaude, files, redacted_thinking, think, thinking, tool_use
from tests.cassette.recordings import save, unchecked
from tests.checks.cases import change, pick
from tests.cli.commands import invoke
from tests.support import CLIENT, ROOT, WEATHER, blocks, cli, run_agent, script_weather


def recorded(path, edit=list):
    claude = script_weather(unchecked())
    run_agent(claude.client(), edit=edit)
    return save(path, claude)


def test_check_audits_a_folder_and_a_bad_file_stops_nothing(tmp_path):
    (tmp_path / "a_broken.json").write_text("{")
    (tmp_path / "settings.yaml").write_text("unrelated: true")
    recorded(tmp_path / "b_lossy.json", pick(1, 2))
    recorded(tmp_path / "c_unsigned.json", change(0, signature="abcd"))
    run = invoke("check", tmp_path, "--format", "json")
    broken, lossy, unsigned = json.loads(run.stdout)["files"]
    assert run.exit_code == 2 and "not valid JSON" in broken["error"] and lossy["error"] is None
    assert [
        (each["recorded_status"], each["predicted_status"], [f["rule"] for f in each["findings"]])
        for each in lossy["exchanges"]
    ] == [
        (200, 200, []),
        (200, 200, ["echo-thinking-dropped"]),
    ]
    assert unsigned["exchanges"][1]["predicted_status"] == 400
    assert (
        "files: 3, exchanges: 4, findings: 2, unreadable: 1, skipped as unrelated: 1"
        in invoke("check", tmp_path).stdout
    )


@pytest.mark.parametrize(
    ("options", "status"), [([], 1), (["--check", "api"], 0), (["--allow", "echo-thinking-dropped"], 0)]
)
def test_the_exit_status_of_check(tmp_path, options, status):
    assert invoke("check", recorded(tmp_path / "a.json", pick(1, 2)), *options).exit_code == status


def test_the_shipped_files_are_clean():
    run = invoke("check", ROOT / "cassettes")
    assert (run.exit_code, run.stdout) == (0, "files: 6, exchanges: 4, findings: 0\n")


def test_show_prints_a_transcript_with_thoughts_and_findings(tmp_path):
    claude = (
        unchecked().reply(thinking("Hm."), redacted_thinking(), "Hi.\x1b[2J", think("Policy first.")).reply("Done.")
    )
    run_agent(claude.client(), edit=pick(0, 1, 3), tools=[THINK_TOOL])
    run = invoke("show", save(tmp_path / "a.json", claude))
    expected = [
        "What is the weather",
        "[thinking] Hm.",
        "[redacted thinking]",
        "Hi.\\x1b[2J",
        "[thought] Policy first.",
    ]
    expected += ["request 2", "[tool result] 31°C", "[echo-text-dropped]", "Done."]
    positions = [run.stdout.index(text) for text in expected]
    assert positions == sorted(positions) and run.stdout.count("conversation") == 1


@pytest.mark.parametrize("name", ["scenario.yaml", "scenario.json"])
def test_a_cassette_becomes_a_scenario(tmp_path, name):
    awkward = {"location": "no", "at": "12:30", "n": "1e3", "lines": "a\n b\x85\n\n"}
    claude = unchecked().reply(thinking("Hm.\n"), redacted_thinking(), tool_use("get_weather", awkward)).reply("Warm.")
    claude.reply("Hello.")
    run_agent(claude.client(), "Hi, the weather?"), run_agent(claude.client(), "Hi")
    assert invoke("convert", save(tmp_path / "a.json", claude), tmp_path / name, "--to", "scenario").exit_code == 0
    with MockClaude(scenario=tmp_path / name) as claude:
        first, last = run_agent(claude.client(), "Hi, the weather?", tools=[WEATHER])
        assert (first.content[0].thinking, first.content[2].input, last.content[0].text) == ("Hm.\n", awkward, "Warm.")
        assert run_agent(claude.client(), "Hi")[0].content[0].text == "Hello."


def test_resigning_replaces_signatures_and_still_replays(tmp_path):
    path = recorded(tmp_path / "a.json")
    old = files.load(path).exchanges[0].message["content"][0]["signature"]
    assert invoke("convert", path, path, "--resign").exit_code == 0
    assert old[8:40] not in path.read_text(encoding="utf-8")
    with MockClaude(cassette=path) as claude:
        assert len(blocks(run_agent(claude.client())[0])[0]["signature"]) == len(old)


def probe(*bug, options=("--tool", "get_weather")):
    run = cli("probe", *options, "--only-shapes", "--format", "json", "--", *CLIENT, *bug)
    return run.returncode, {row["shape"]: row for row in json.loads(run.stdout)["shapes"]}


def test_a_correct_client_is_exact_wherever_it_was_tested():
    status, rows = probe()
    untested = {name: row["reason"] for name, row in rows.items() if row["result"] != "exact"}
    assert status == 0 and len(rows) == 17
    assert untested == dict.fromkeys(["tiny-deltas", "whole-deltas"], "the request does not stream") | {
        "think-tool": "it calls the tool think, which --tool does not name",
        "cited-text": "the request does not declare web search",
        **dict.fromkeys(
            ["thinking-around-search", "server-tool-error", "pause-turn"], "the request declares no server tool"
        ),
    }


def test_a_bug_is_found_with_no_shape_picked():
    status, rows = probe("drops-redacted")
    assert status == 1
    assert [rows[name]["result"] for name in ("plain", "redacted-only", "redacted-between")] == [
        "exact",
        "altered",
        "rejected",
    ]
    assert rows["redacted-only"]["finding"]["path"] == "messages.1.content.0"


@pytest.mark.parametrize(
    ("bug", "options", "reason"),
    [
        (["no-follow-up"], ["--tool", "get_weather"], "never sent the reply back"),
        (["no-thinking"], ["--tool", "get_weather"], "thinking is off"),
        ([], ["--tool", "other"], "no request declares the tool 'other'"),
    ],
)
def test_an_untested_client_never_passes(bug, options, reason):
    status, rows = probe(*bug, options=[*options, "--shape", "plain"])
    assert (status, rows["plain"]["result"]) == (1, "not tested") and reason in rows["plain"]["reason"]


def test_the_text_scorecard_and_a_crash():
    run = cli("probe", "--tool", "get_weather", "--shape", "plain", "--", *CLIENT, "crashes")
    assert run.returncode == 7 and "plain                   exact       the command exited with 7" in run.stdout


def test_convert_leaves_another_kind_of_file_alone(tmp_path):
    (tmp_path / "mine.yaml").write_text("replies: [Hi.]")
    assert invoke("convert", recorded(tmp_path / "a.json"), tmp_path / "mine.yaml").exit_code == 2
    assert (tmp_path / "mine.yaml").read_text() == "replies: [Hi.]"
