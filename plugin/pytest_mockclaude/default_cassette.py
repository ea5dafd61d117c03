"""Where `cassette=True` leads: our own file, or else the one that pytest-recording or pytest-vcr wrote."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain, product
from pathlib import Path

import pytest

_LONGEST_NAME = 120
_LONGEST_FILE_NAME = 255  # where pytest-recording starts to shorten
# Our JSON stands beside vcrpy's file once that is converted or recorded again, and may outlive it.
_SUFFIXES = ("", ".yaml", ".yml", ".yaml.gz", ".yml.gz", ".json", ".json.gz", ".mockclaude.json")


def default_cassette(item: pytest.Item, request: pytest.FixtureRequest) -> Path:
    """`request` gives the fixtures that configure vcrpy's plugins."""
    ours = _own_path(item)
    for path in chain([ours], _vcrpy_paths(item, request)):
        if os.path.isfile(path):  # unlike Path.is_file, this takes a name that is too long for a file
            return path
    return ours


def is_named_after(item: pytest.Item, path: Path) -> bool:
    """If not, a marker or a fixture of vcrpy's plugins named it, and may give other tests the same name."""
    if path == _own_path(item):
        return True
    names = _with_variants(_plain_names(item))
    return any(path.name == name + suffix for name, suffix in product(names, _SUFFIXES))


def _own_path(item: pytest.Item) -> Path:
    name = item.nodeid.partition("::")[2].replace("::", ".")
    safe = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if safe != name:  # two tests must not share a file
        safe += "-" + hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:8]
    return item.path.parent / "cassettes" / item.path.stem / f"{safe}.json"


def _vcrpy_paths(item: pytest.Item, request: pytest.FixtureRequest) -> Iterator[Path]:
    for folder, name, suffix in product(_vcrpy_folders(item, request), _vcrpy_names(item, request), _SUFFIXES):
        yield folder / (name + suffix)


def _vcrpy_folders(item: pytest.Item, request: pytest.FixtureRequest) -> list[Path]:
    config = _fixture(request, "vcr_config")
    if not isinstance(config, Mapping):
        config = {}
    folders = [
        config.get("cassette_library_dir"),
        _fixture(request, "vcr_cassette_dir"),
        item.path.parent / "cassettes" / item.path.stem,  # pytest-recording
        item.path.parent / "cassettes",  # pytest-vcr
    ]
    return [Path(folder).absolute() for folder in folders if isinstance(folder, str | os.PathLike)]


def _vcrpy_names(item: pytest.Item, request: pytest.FixtureRequest) -> list[str]:
    given = [
        _fixture(request, "default_cassette_name"),
        _fixture(request, "vcr_cassette_name"),
    ]
    if marker := item.get_closest_marker("default_cassette"):
        given += marker.args
    else:
        given += _plain_names(item)
    return _with_variants([str(name) for name in given if isinstance(name, str | os.PathLike)])


def _plain_names(item: pytest.Item) -> list[str]:
    plain = item.name
    if test_class := getattr(item, "cls", None):
        plain = f"{test_class.__name__}.{plain}"
    return [re.sub(r"""[<>?%*:|"'/\\]""", "-", plain), plain]


def _with_variants(names: list[str]) -> list[str]:
    variants = list(names)
    for name in names:
        # pytest-recording leaves room for ".yaml", or for the name of a serializer.
        for suffix in (".yaml", "json"):
            variants.append(_shortened(name, _LONGEST_FILE_NAME - len(suffix)))
    stems = [re.sub(r"\.(ya?ml|json)(\.gz)?$", "", name) for name in variants]
    return list(dict.fromkeys(variants + stems))


def _shortened(name: str, room: int) -> str:
    if len(name) <= room:
        return name
    digest = hashlib.md5(name.encode("utf-8", "replace"), usedforsecurity=False)
    ending = "..." + digest.hexdigest()
    return name[: room - len(ending)] + ending


def _fixture(request: pytest.FixtureRequest, name: str) -> object:
    """None where it is missing or fails. This test did not ask for it, so must not fail or be skipped by it."""
    try:
        return request.getfixturevalue(name)
    except (Exception, pytest.skip.Exception, pytest.fail.Exception):
        return None
