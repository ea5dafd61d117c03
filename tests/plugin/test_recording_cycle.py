import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from mockclaude import files
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.cassette.readers.vcrpy import to_vcrpy
from mockclaude.cassette.recording.revision import Revision, Used
from mockclaude.cli import main
from tests.cassette.recordings import whole_text
from tests.plugin.project import NO_CREDIT

A = "@shared\ndef test_a(claude): ask(claude, 'a')\n"
B = "@shared\ndef test_b(claude): ask(claude, 'b')\n"
OFF = "os.environ.get('OFF')"
HOOK = f"""
def pytest_collection_modifyitems(config, items):
    if {OFF}:
        left_out = [item for item in items if item.name == "test_b"]
        items[:] = [item for item in items if item not in left_out]
"""
SERVED = """
def test_served():
    code = "import sys, json, os, urllib.request as u; u.urlopen(u.Request(os.environ['ANTHROPIC_BASE_URL'] + "
    code += "'/v1/messages', sys.argv[1].encode(), {'x-api-key': 'k', 'anthropic-version': '2023-06-01'}))"
    body = '{"model": "claude-opus-4-8", "max_tokens": 99, "messages": [{"role": "user", "content": "b"}]}'
    command = ["-m", "mockclaude", "serve", "shared.json", "--", sys.executable, "-c", code, body]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
"""


def command(*arguments):
    try:
        return main(list(map(str, arguments))) or 0
    except SystemExit as exit:
        return exit.code or 0


def without_names(path):
    exchanges = [replace(each, tests=()) for each in files.load(path).exchanges]
    path.write_text(Encoder(exchanges).text(), encoding="utf-8")
    return exchanges


def by_hand(name, *questions, record="'none'"):
    calls = "; ".join(f"ask(claude, {question!r})" for question in questions)
    double = f"MockClaude(cassette='shared.json', record={record}, upstream=os.environ.get('UPSTREAM'))"
    return f"def test_{name}():\n    with {double} as claude: {calls}\n"


# Pruning

LEFT_OUT = {
    "silent hook": (B, HOOK, []),
    "hook": (B, HOOK + "        config.hook.pytest_deselected(items=left_out)\n", []),
    "skipif": (f"@pytest.mark.skipif(bool({OFF}), reason='')\n{B}", "", []),
    "skip": (B.replace("ask(", f"{OFF} and pytest.skip(); ask("), "", []),
    "xfail": ("@pytest.mark.xfail\n" + B.replace("ask(", f"assert not {OFF}; ask("), "", []),
    "importorskip": (f"pytest.importorskip('no_such_module' if {OFF} else 'os')\n{B}", "", []),
    "setup-only": (B, "", ["--setup-only"]),
    "collect-only": (B, "", ["--collect-only"]),
    "ignore": (B, "", ["--ignore=test_b.py"]),
    "another file": (B, "", ["test_a.py"]),
    "collect_ignore": (B, f"collect_ignore = ['test_b.py'] if {OFF} else []", []),
    "conditional def": (f"if not {OFF}:\n    @shared\n    def test_b(claude): ask(claude, 'b')\n", "", []),
    "__test__": (f"{B}test_b.__test__ = not {OFF}\n", "", []),
    "parameters": (
        f"@shared\n@pytest.mark.parametrize('q', 'a' if {OFF} else 'ab')\ndef test_b(claude, q): ask(claude, q)\n",
        "",
        [],
    ),
    "parameters from a hook": (
        "@pytest.fixture\ndef q(): return 'a'\n@shared\ndef test_b(claude, q): ask(claude, q)\n",
        f"def pytest_generate_tests(metafunc):\n    if 'q' in metafunc.fixturenames and not {OFF}:\n"
        "        metafunc.parametrize('q', 'ab')\n",
        [],
    ),
}


@pytest.mark.parametrize("way", LEFT_OUT)
def test_a_test_that_was_left_out_is_no_proof(project, way):
    source, conftest, options = LEFT_OUT[way]
    project.write("test_a.py", A)
    project.write("test_b.py", source)
    project.write("conftest.py", conftest)
    project.record("once")
    project.prune(*options, OFF="1")
    assert project.subjects() == ["a", "b"]
    if way != "parameters from a hook":  # without names, nothing shows that it ever had any
        without_names(project.path / "shared.json")
        project.prune(*options, OFF="1")
        assert project.subjects() == ["a", "b"]


def test_a_whole_run_is_proof_where_the_cassette_names_no_test(project):
    cases = "@shared\n@pytest.mark.parametrize('q', ['c', 'd'])\ndef test_q(claude, q): ask(claude, q)\n"
    project.write("test_it.py", A + B + cases)
    project.record("once")
    without_names(project.path / "shared.json")
    project.write("test_it.py", A + cases.replace(", 'd'", ""))
    project.prune()
    assert project.subjects() == ["a", "c"]


@pytest.mark.parametrize("nameless", [False, True])
def test_another_folder_is_no_proof_even_from_a_root_of_its_own(project, nameless):
    for name, source in {"a": A, "b": B}.items():
        project.write(
            f"{name}/test_it.py", source.replace("@shared", "@pytest.mark.mockclaude(cassette='../shared.json')")
        )
    project.record("once")
    if nameless:
        without_names(project.path / "shared.json")
    project.prune("a")
    project.passes("--rootdir=.", cwd="a")
    project.prune("--rootdir=.", cwd="a")
    assert project.subjects() == ["a", "b"]


def test_a_test_that_clears_the_environment_keeps_its_recording(project):
    project.write("test_it.py", f"from unittest import mock\n{A}@mock.patch.dict(os.environ, clear=True)\n{B}")
    project.record("once")
    project.prune()
    assert project.subjects() == ["a", "b"]


def test_what_a_deleted_test_or_parameter_recorded_is_pruned_and_can_be_put_back(project):
    cases = "@shared\n@pytest.mark.parametrize('q', ['c', 'd'])\ndef test_q(claude, q): ask(claude, q)\n"
    project.write("test_it.py", A + B + cases)
    project.write("test_other.py", B.replace("'b'", "'e'"))
    project.record("once")
    before = project.answers()
    project.write("test_it.py", A + cases.replace(", 'd'", ""))
    (project.path / "test_other.py").unlink()
    project.prune()
    assert project.subjects() == ["a", "c"]
    assert (
        "shared.json: removed 3 of 5 exchanges. To undo it: mockclaude keep .mockclaude/shared.json" in project.output
    )
    assert command("keep", *project.kept_aside()) == 0
    assert project.answers() == before


@pytest.mark.parametrize("options", [[], ["--ignore=test_moved.py"]])
def test_a_renamed_or_moved_test_keeps_its_recording(project, options):
    project.write("test_it.py", A + B)
    project.record("once")
    project.write("test_it.py", A.replace("test_a", "test_renamed"))
    project.write("test_moved.py", B)
    project.prune(*options)
    assert project.subjects() == ["a", "b"]


def test_one_file_is_one_file_however_it_is_spelt(project):
    (project.path / "real").mkdir()
    (project.path / "folder").symlink_to("real")
    (project.path / "link.json").symlink_to("real/c.json")
    paths = ["real/c.json", "folder/c.json", "real/../real/c.json", "link.json", str(project.path / "real/c.json")]
    test = "@pytest.mark.mockclaude(cassette={!r})\ndef test_{n}(claude): ask(claude, 'q{n}')\n"
    tests = [test.format(path, n=n) for n, path in enumerate(paths)]
    project.write("test_it.py", "".join(tests))
    project.record("once")
    project.write("test_it.py", "".join(tests[1:]))
    project.prune()
    assert project.subjects("real/c.json") == ["q1", "q2", "q3", "q4"]
    assert (project.path / "link.json").is_symlink()


@pytest.mark.parametrize("user", [by_hand("h", "b"), SERVED], ids=["with", "serve"])
def test_any_double_that_uses_an_exchange_keeps_it(project, user):
    project.write("test_it.py", A + B)
    project.record("once")
    project.write("test_it.py", A + user)
    project.prune()
    assert project.subjects() == ["a", "b"]
    project.write("test_it.py", f"{A}@pytest.mark.skip\n{user.lstrip()}")
    project.prune()
    assert project.subjects() == ["a", "b"]


def test_workers_drop_what_they_shared_and_prune_what_is_gone(project):
    project.write("test_it.py", A + A.replace("test_a", "test_twin") + B + B.replace("b'", "c'").replace("_b", "_c"))
    project.record("once")
    project.edit("test_it.py", "'a'", "'z'")
    project.record("changed", "-n2")
    assert set(project.subjects()) == {"b", "c", "z"}
    project.edit("test_it.py", B, "")
    project.write("conftest.py", HOOK.replace("test_b", "test_c"))
    project.prune("-n2", OFF="1")
    assert set(project.subjects()) == {"c", "z"}


# Failures

STAGES = """
@pytest.fixture(scope={scope!r})
def database():
    assert os.environ.get("FAILS") != "setup"
    yield
    assert os.environ.get("FAILS") != "teardown"

@shared
def test_a({fixtures}):
    ask(claude, "a")
    assert os.environ.get("FAILS") != "call"

@shared
def test_b({fixtures}):
    ask(claude, "b")
    assert os.environ.get("FAILS") != "call"
"""


@pytest.mark.parametrize("scope", ["function", "module", "session"])
@pytest.mark.parametrize("fixtures", ["database, claude", "claude, database"])
def test_a_failure_at_any_stage_replaces_nothing(project, scope, fixtures):
    project.write("test_it.py", STAGES.format(scope=scope, fixtures=fixtures))
    project.record("once")
    for stage in ("setup", "call", "teardown"):
        assert project.run("--mockclaude-record=all", FAILS=stage) == 1
        assert project.answers() == ["a #1", "b #2"]
    assert project.output.count("To use it: mockclaude keep .mockclaude/shared.json") == 2
    project.record("all")
    assert project.answers() == ["a #7", "b #8"]
    assert project.output.count("recorded 1 exchange in shared.json, in place of 1") == 2


def test_ctrl_c_saves_what_the_finished_tests_recorded(project):
    project.write("test_it.py", STAGES.format(scope="session", fixtures="database, claude"))
    project.record("once")
    project.edit("test_it.py", '"b")', '"b"); raise KeyboardInterrupt')
    assert project.run("--mockclaude-record=all") == pytest.ExitCode.INTERRUPTED
    assert project.answers() == ["a #3", "b #2"]


@pytest.mark.parametrize("ending", ["ask(double, 'a'); assert False", "pytest.skip()"])
def test_a_double_in_the_users_own_fixture_replaces_nothing_unless_the_test_passed(project, ending):
    fixture = f"""
    @pytest.fixture
    def double():
        with MockClaude(cassette="shared.json", record="all", upstream={project.upstream.url!r}) as claude:
            yield claude
    def test_a(double): ask(double, 'a')
    """
    project.write("test_it.py", fixture)
    project.passes()
    project.edit("test_it.py", "ask(double, 'a')", ending)
    project.run()
    assert project.answers() == ["a #1"]


@pytest.mark.parametrize("marker", ["@shared", "@pytest.mark.mockclaude(cassette=True)"])
@pytest.mark.parametrize("error", [(400, NO_CREDIT), (401, "invalid x-api-key"), (429, "slow down"), None])
def test_an_account_error_or_an_unfinished_run_is_never_the_first_recording(project, marker, error):
    project.write(
        "test_it.py", f"{marker}\ndef test_a(claude): ask(claude, 'a'); {OFF} and pytest.skip(); ask(claude, 'b')"
    )
    project.error = error
    project.run("--mockclaude-record=once", OFF="" if error else "1")
    assert not list(project.path.rglob("*.json"))
    project.error = None
    project.record("once")
    [path] = project.path.rglob("*.json")
    assert project.subjects(path) == ["a", "b"]


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_what_a_killed_run_finished_can_be_kept_and_is_never_staged(project):
    project.write("test_it.py", A + B.replace("'b')", f"'b'); ask(claude, 'c'); {OFF} and os.kill(os.getpid(), 9)"))
    environment = {**os.environ, **project.environment(), "OFF": "1", "TMPDIR": str(project.path)}
    arguments = project.arguments("--mockclaude-record=once")
    assert subprocess.run([sys.executable, "-m", "pytest", *arguments], env=environment, capture_output=True).returncode
    subprocess.run("git init -q . && git add -A", shell=True, check=True)
    assert subprocess.check_output(["git", "ls-files"], text=True).split() == [
        "pytest.ini",
        "shared.json",
        "test_it.py",
    ]
    assert command("keep", *project.kept_aside()) == 0
    assert project.answers() == ["a #1", "b #2", "c #3"] and not (project.path / ".mockclaude").exists()
    project.passes()


# Sharing


@pytest.mark.parametrize("runs", [[[]], [["-k", "test_a"], ["-k", "twin"]], [["-k", "twin"], ["-k", "test_a"]]])
@pytest.mark.parametrize("edit", ["'z'", "'a', system='new'"])
def test_changed_drops_what_two_tests_shared(project, runs, edit):
    project.write("test_it.py", A + A.replace("test_a", "test_twin"))
    project.record("once")
    project.edit("test_it.py", "'a'", edit)
    for options in runs:
        assert "a #1" in project.answers()
        project.record("changed", *options)
    assert project.answers() == ["z #2" if edit == "'z'" else "new/a #2"]
    project.passes()


@pytest.mark.parametrize("place", range(3))
def test_nothing_is_kept_for_tests_that_make_no_call(project, place):
    tests = [f"@shared\ndef test_idle_{n}(): pass\n" for n in range(2)]
    tests.insert(place, A)
    project.write("test_it.py", "".join(tests))
    project.record("once")
    project.edit("test_it.py", "'a'", "'z'")
    project.record("changed")
    assert project.answers() == ["z #2"]


def test_an_exchange_that_one_worker_drops_while_another_replays_it_is_the_others_alone():
    exchange = Exchange(request={"messages": []}, tests=("one",))
    [saved] = Revision("other", [Used(exchange, exchange.identity)]).applied_to([])
    assert saved.tests == ("other",)


@pytest.mark.parametrize("mode", ["once", "new_episodes", "changed", "all"])
def test_no_test_gets_anothers_answer_to_a_different_request(project, mode):
    project.write("test_it.py", A)
    project.record("once")
    project.write("test_it.py", A + B.replace("'b')", "'a', system='French') or 1 / 0"))
    for options in ([], ["--mockclaude-drift=notice"], ["--mockclaude-match=order"]):
        assert project.run(*options) == 1 and "1 failed, 1 passed" in project.output
        assert "AssertionError" not in project.output
    project.record(mode)
    assert project.subjects() == ["French/a", "a"]
    project.passes()


@pytest.mark.parametrize("marker", ["@shared", "@pytest.mark.mockclaude(cassette=True)"])
@pytest.mark.parametrize(("mode", "left"), [("changed", ["a #1"]), ("new_episodes", ["a #1", "b #2"])])
def test_a_call_that_is_no_longer_made_fails_until_it_is_recorded_again(project, marker, mode, left):
    project.write("test_it.py", f"{marker}\ndef test_a(claude): ask(claude, 'a'); ask(claude, 'b')")
    project.record("once")
    project.edit("test_it.py", "; ask(claude, 'b')", "")
    assert project.run() == 1 and "no longer made" in project.output and str(project.path) not in project.output
    project.record(mode)
    project.passes()
    [path] = project.path.rglob("*.json")
    assert project.answers(path) == left


@pytest.mark.parametrize("user", [by_hand("h", "b"), SERVED, B], ids=["with", "serve", "marker"])
def test_a_call_that_is_no_longer_made_fails_where_the_cassette_names_no_test(project, user):
    project.write("test_it.py", by_hand("h", "a", "b", record="'once'"))
    project.passes(UPSTREAM=project.upstream.url)
    project.write("test_it.py", user)
    assert project.run() == 1 and "no longer made" in project.output


@pytest.mark.parametrize("name", ["shared.json", "shared.yaml"])
@pytest.mark.parametrize("options", [[], ["test_a.py"], ["-k", "test_a"]])
def test_sharing_a_cassette_without_names_raises_no_alarm(project, name, options):
    project.write("test_a.py", A)
    project.write("test_b.py", B)
    project.record("once")
    project.write("shared.yaml", to_vcrpy(without_names(project.path / "shared.json")))
    project.write(
        "conftest.py",
        f"def pytest_configure(): pytest.RECORDED = {name!r}\ndef pytest_unconfigure(): del pytest.RECORDED",
    )
    for file in ("test_a.py", "test_b.py"):
        project.edit(file, '"shared.json"', "pytest.RECORDED")
        project.edit(file, "shared", "marked")
    project.passes(*options)


def test_a_marked_test_may_share_a_cassette_without_names_with_a_double_made_by_hand(project):
    project.write("test_it.py", A + B)
    project.record("once")
    without_names(project.path / "shared.json")
    project.write("test_it.py", A + by_hand("h", "b"))
    project.passes("-k", "test_a")


def test_doubles_made_by_hand_share_what_they_recorded(project):
    mode = "os.environ.get('MODE', 'none')"
    project.write("test_it.py", "".join(by_hand(name, name, name * 2, record=mode) for name in "abc"))
    for mode in ("new_episodes", "changed", "none"):
        project.passes(MODE=mode, UPSTREAM=project.upstream.url)
    assert project.paid == len(project.answers()) == 6


def test_tests_that_vcrpys_plugin_gave_one_cassette_share_it(project):
    project.write("test_it.py", A + B)
    project.record("once")
    path = project.path / "cassettes/test_it/both.json"
    project.write("cassettes/test_it/both.json", Encoder(without_names(project.path / "shared.json")).text())
    marks = "pytestmark = [pytest.mark.mockclaude(cassette=True), pytest.mark.default_cassette('both.json')]\n"
    project.write("test_it.py", marks + (A + B).replace("@shared\n", ""))
    project.write("conftest.py", HOOK)
    project.passes()
    project.prune(OFF="1")
    project.record("changed")
    assert project.answers(path) == ["a #1", "b #2"]


# Scrubbing and converting


@pytest.mark.parametrize(
    "line",
    [
        r"\w+@example\.com",
        r"\\w+@example\\.com",
        r'"\w+@example\.com"',
        r"r'\w+@example\.com'  # addresses",
        r"\w+@example\.com ; addresses",
        r"\w+@example\.com,",
        r'["ACME-\d+", "\\w+@example\\.com"]',
        r'"ACME-\d+", "\w+@example\.com"',
        r"'\w+@example\.com' 'ACME-\d+'",
        "\n  # people\n  ACME-\\d+\n  \\w+@example\\.com",
    ],
)
def test_a_pattern_in_the_ini_file_is_read_as_it_was_meant(project, line):
    project.write("pytest.ini", f"[pytest]\nmockclaude_scrub = {line}\n")
    project.write("test_it.py", A.replace("'a'", "'Mail ann@example.com today'"))
    project.record("once")
    text = whole_text(project.path / "shared.json")
    assert "ann@" not in text and "Mail " in text and " today" in text
    project.passes()


def test_convert_overwrites_another_recording_only_when_forced(project, capsys):
    project.write("test_it.py", A + B.replace("@shared", "@pytest.mark.mockclaude(cassette='other.json')"))
    project.record("once")
    assert command("convert", "shared.json", project.path / "other.json") == 2
    assert project.subjects("other.json") == ["b"] and str(project.path) not in capsys.readouterr().err
    assert command("convert", "shared.json", "other.json", "--force") == 0
    assert project.subjects("other.json") == ["a"]
    assert command("convert", "shared.json", "other.json") == 0


def test_scrubbing_a_folder_reaches_sorted_and_kept_aside_files(project, capsys):
    project.write("test_it.py", A.replace("'a')", f"'Mail ann@example.com'); assert not {OFF}"))
    project.record("once")
    project.run("--mockclaude-record=all", OFF="1")
    path = project.path / "shared.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), sort_keys=True, indent=2))
    assert command("convert", ".", "--scrub", r"\w+@example\.com") == 0
    [kept] = project.kept_aside()
    assert "ann@" not in whole_text(path) + whole_text(kept)
    assert command("keep", kept) == 0
    assert project.answers() == ["Mail #2"]

    project.write(".mockclaude/shared.json.damaged", "<<<<<<< ann@example.com")
    assert command("convert", ".", "--scrub", r"\w+@example\.com") == 2
    assert "shared.json.damaged: it is a damaged copy" in capsys.readouterr().err
