"""What a record mode means for one cassette."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from ..api.endpoints import API_URL
from ..cassette import files, store
from ..cassette.recorder import Cassette, Recorder, RecordMode
from ..cassette.scrub import Scrubber

_SUFFIX = re.compile(r"(?i)\.(ya?ml|json)(\.gz)?$")


def _recorded_into(path: Path) -> Path:
    """vcrpy's file may hold other hosts' traffic, so it is left alone, and ours goes beside it."""
    stem = _SUFFIX.sub("", path.name)
    if files.suffix_of(path) in files.YAML_SUFFIXES:
        return path.with_name(f"{stem}.json") if path.exists() else path
    with suppress(OSError, files.BadFile):
        if not store.is_ours(path) and files.load(path).exchanges:
            return path.with_name(f"{stem}.json" if path.suffix == ".gz" else f"{stem}.mockclaude.json")
    return path


def upstream_url(upstream: str | None) -> str:
    upstream = upstream or os.environ.get("ANTHROPIC_BASE_URL") or API_URL
    upstream = upstream.rstrip("/").removesuffix("/v1")  # every request's own path starts with it
    url = urlsplit(upstream)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("the upstream must be a URL that starts with http:// or https://")
    return upstream


def open_cassette(
    cassette: Cassette,
    mode: RecordMode,
    upstream: str | None,
    scrub: Sequence[re.Pattern[str]],
    masks: Sequence[re.Pattern[str]],
    *,
    keep_errors: bool = False,
    save_each: bool = False,
) -> tuple[list[files.Loaded], Recorder | None]:
    """What there is to replay, and the recorder for the rest, if the mode has one."""
    target = _recorded_into(cassette.path)
    path = target if target is not cassette.path and target.exists() else cassette.path
    exists = path.exists()
    if mode == "none" and not exists:
        raise files.BadFile(f'{path}: no such cassette. Record it with --mockclaude-record=once, or record="once"')
    old = files.Loaded(str(path))
    with suppress(*[files.BadFile] * (mode == "all")):  # a damaged cassette can be recorded over
        old = files.load(path) if exists else old
    if old.conversations and mode != "all":
        raise files.BadFile(f"{path}: this is a scenario, not a cassette")
    replayed = [old] if exists and mode != "all" else []
    others_only = bool(cassette.test) and all(each.tests and cassette.test not in each.tests for each in old.exchanges)
    if mode == "none" or (mode == "once" and exists and not others_only):
        return replayed, None
    upstream = upstream_url(upstream)
    options = {"keep_errors": keep_errors, "save_each": save_each}
    return replayed, Recorder(replace(cassette, path=target), mode, old, upstream, Scrubber(scrub), masks, **options)
