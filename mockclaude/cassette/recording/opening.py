"""What a record mode means for one cassette."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from ...api.exceptions import InvalidValue
from ...api.http import API_URL
from ...api.secrets.hiding import Secrets
from .. import cache, files
from ..location import Cassette, shown
from .recorder import Recorder, RecordMode

_SUFFIX = re.compile(r"(?i)\.(ya?ml|json)(\.gz)?$")


def _recorded_into(path: Path, start: Path | None) -> Path:
    """vcrpy's file may hold other hosts' traffic, so it is left alone, and ours goes beside it."""
    stem = _SUFFIX.sub("", path.name)
    if files.suffix_of(path) in files.YAML_SUFFIXES or path.suffix == ".gz":
        return path.with_name(f"{stem}.json") if path.exists() else path
    with suppress(files.BadFile):
        loaded = cache.load(path, shown(path, start))
        if loaded.version is None and loaded.exchanges:
            return path.with_name(f"{stem}.mockclaude.json")
    return path


def upstream_url(upstream: str | None) -> str:
    upstream = upstream or os.environ.get("ANTHROPIC_BASE_URL") or API_URL
    upstream = upstream.rstrip("/").removesuffix("/v1")  # every request's own path starts with it
    url = urlsplit(upstream)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise InvalidValue("the upstream must be a URL that starts with http:// or https://")
    return upstream


def open_cassette(
    cassette: Cassette,
    mode: RecordMode,
    upstream: str | None,
    secrets: Secrets,
    masks: Sequence[re.Pattern[str]],
    *,
    keep_errors: bool = False,
) -> tuple[list[files.Loaded], Recorder | None]:
    """What there is to replay, and the recorder for the rest, if the mode has one."""
    given = cassette.path.absolute()  # the test may change directory
    if cassette.start is None and not cassette.path.is_absolute():
        cassette = replace(cassette, start=Path.cwd())
    target = _recorded_into(given, cassette.start)
    old = _load(target if target.exists() else given, cassette, mode)
    replayed = [old] if old.path and mode != "all" else []
    if mode == "none" or (mode == "once" and _has_recorded(cassette.test, old)):
        return replayed, None
    cassette = replace(cassette, path=target)
    return replayed, Recorder(cassette, mode, old, upstream_url(upstream), secrets, masks, keep_errors=keep_errors)


def _load(path: Path, cassette: Cassette, mode: RecordMode) -> files.Loaded:
    name = shown(path, cassette.start)
    if not path.exists():
        if mode == "none":
            raise files.BadFile(f'{name}: no such cassette. Record it with --mockclaude-record=once, or record="once"')
        return files.Loaded(name)
    try:
        old = cache.load(path, name)
    except files.BadFile:
        if mode == "all":  # a damaged cassette can be recorded over
            return files.Loaded(name)
        raise
    if old.conversations and mode != "all":
        raise files.BadFile(f"{name}: this is a scenario, not a cassette")
    return old


def _has_recorded(test: str | None, old: files.Loaded) -> bool:
    if test is None:
        return old.path is not None
    return any((test in each.tests or not each.tests) and not each.spare for each in old.exchanges)
