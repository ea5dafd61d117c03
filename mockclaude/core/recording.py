"""What a record mode means for one cassette."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import urlsplit

from ..api.endpoints import API_URL
from ..cassette import files
from ..cassette.recorder import Recorder
from ..cassette.scrub import Pattern, Scrubber

RecordMode = Literal["none", "once", "new_episodes", "all"]
RECORD_MODES: tuple[RecordMode, ...] = get_args(RecordMode)


def open_cassette(
    path: Path,
    mode: RecordMode,
    upstream: str | None,
    scrub: Pattern | Iterable[Pattern] = (),
    *,
    keep_errors: bool = False,
    save_each: bool = False,
) -> tuple[list[files.Loaded], Recorder | None]:
    """What there is to replay, and the recorder for the rest, if the mode has one."""
    exists = path.exists()
    if mode == "none" and not exists:
        raise files.BadFile(f'{path}: no such cassette. Record it with --mockclaude-record=once, or record="once"')
    replayed = [files.load(path)] if exists and mode != "all" else []
    if replayed and replayed[0].conversations:
        raise files.BadFile(f"{path}: this is a scenario, not a cassette")
    if mode == "none" or (mode == "once" and exists):
        return replayed, None
    upstream = upstream or os.environ.get("ANTHROPIC_BASE_URL") or API_URL
    upstream = upstream.rstrip("/").removesuffix("/v1")  # every request's own path starts with it
    url = urlsplit(upstream)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("the upstream must be a URL that starts with http:// or https://")
    earlier = replayed[0].exchanges if replayed else []
    return replayed, Recorder(
        path, upstream, Scrubber(scrub), earlier=earlier, keep_errors=keep_errors, save_each=save_each
    )
