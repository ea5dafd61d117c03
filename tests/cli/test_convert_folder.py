import json

import pytest
import yaml
from click.testing import CliRunner

from mockclaude import files
from mockclaude.api.documents import write_atomically
from mockclaude.cassette.readers.vcrpy import to_vcrpy
from mockclaude.cli import main
from tests.cassette.recordings import exchanges_of, save, unchecked
from tests.support import ask


def convert(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def saying(text):
    claude = unchecked().reply(text)
    ask(claude.client())
    return claude


def said(path):
    return files.load(path).exchanges[0].message["content"][-1]["text"]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    texts = {name: to_vcrpy(exchanges_of(saying(name))) for name in ("a.yaml", "deep/b[1.5].yml", "c.yaml.gz")}
    texts["d.json"] = json.dumps(yaml.safe_load(to_vcrpy(exchanges_of(saying("d.json")))))
    texts |= {"unrelated.yaml": "a: 1", "scenario.yaml": "replies: [Hi.]", "other.yaml": "interactions: []"}
    for name, text in texts.items():
        write_atomically(tmp_path / "in" / name, text)
    return tmp_path / "in"


def test_each_cassette_gets_ours_beside_it_and_nothing_is_overwritten(folder):
    before = contents(folder)
    assert convert(folder).exit_code == 0
    after = contents(folder)
    assert before.items() <= after.items()
    assert {name: said(folder / name) for name in after.keys() - before.keys()} == {
        "a.json": "a.yaml",
        "deep/b[1.5].json": "deep/b[1.5].yml",
        "c.json": "c.yaml.gz",
        "d.mockclaude.json": "d.json",
    }
    save(folder / "a.json", saying("Newer."))
    again = convert(folder)
    assert (again.exit_code, said(folder / "a.json"), contents(folder).keys()) == (0, "Newer.", after.keys())
    assert "converted: 0" in again.output


def test_another_folder_gets_the_same_layout_and_the_newer_recording(folder, tmp_path):
    save(folder / "a.json", saying("Newer."))
    assert convert(folder, tmp_path / "out").exit_code == 0
    assert contents(tmp_path / "out").keys() == {"a.json", "deep/b[1.5].json", "c.json", "d.json"}
    assert said(tmp_path / "out/a.json") == "Newer."


def test_scrubbing_a_folder_rewrites_our_own_cassettes(tmp_path):
    save(tmp_path / "a.json", saying("Call Ann."))
    assert convert(tmp_path, "--scrub", "Ann").exit_code == 0
    assert said(tmp_path / "a.json").startswith("Call ")
    assert "Ann" not in said(tmp_path / "a.json")


def test_a_damaged_file_is_named_and_the_rest_are_converted(folder):
    (folder / "0.yaml").write_text("interactions: [{}]")
    result = convert(folder)
    assert (result.exit_code, said(folder / "a.json")) == (2, "a.yaml")
    assert "0.yaml: interaction 1" in result.stderr


def test_mistakes_are_refused(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, words in [
        ([folder, tmp_path / "a.json"], "OUT must be one"),
        ([folder, "--to", "scenario"], "a folder of their own"),
        ([folder / "a.yaml"], "OUT is needed"),
        ([tmp_path / "empty"], "no cassette in it"),
    ]:
        result = convert(*arguments)
        assert result.exit_code == 2
        assert words in result.stderr
