"""Collecting exchanges, and deciding whether they may replace the cassette on disk."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..api.errors import is_retried
from ..common.values import as_dict, fingerprint
from .encoding import FORMAT, Encoder
from .exchange import Exchange
from .files import PARTIAL, BadFile, write_atomically
from .scrub import Scrubber


class Recorder:
    def __init__(
        self,
        path: Path,
        upstream: str,
        scrubber: Scrubber,
        *,
        earlier: Sequence[Exchange] = (),
        keep_errors: bool = False,
        save_each: bool = False,
    ) -> None:
        """`earlier` is what the cassette holds, when adding to it. `save_each` lets a recording survive a kill."""
        _check_target(path)
        self.path, self.upstream = path, upstream
        self.recorded = 0
        self._scrubber, self._keep_errors, self._save_each = scrubber, keep_errors, save_each
        self._replaces = path.exists() and not earlier
        self._partial = path.with_name(path.name + PARTIAL)
        self._failed: dict[bytes, str] = {}  # requests whose last attempt failed, and how
        self._unauthorised = False
        self._encoder = Encoder(earlier)

    def note_unreachable(self, request: object) -> None:
        self._failed[_attempt(request)] = "the upstream could not be reached"

    def add(self, exchange: Exchange) -> None:
        status = exchange.status
        if "/oauth/" in exchange.route:  # credentials both ways, and replay needs none
            return
        self._unauthorised |= status == 401
        if (status == 401 or (is_retried(status) and status != 409)) and not self._keep_errors:
            self._failed[_attempt(exchange.request)] = f"the upstream answered {status}"
            return
        if self._failed:
            self._failed.pop(_attempt(exchange.request), None)
        if (
            self._replaces
            and not self._keep_errors
            and any(event.get("type") == "error" for event in exchange.events or ())
        ):
            self._failed[_attempt(exchange.request)] = "a stream ended in an error"
        self._encoder.add(self._scrubber.exchange(exchange))
        self.recorded += 1
        if self._save_each:
            with suppress(OSError):  # the client still gets its answer; `finish` tries again, and raises
                write_atomically(self._partial if self._replaces else self.path, self._encoder.text())

    def finish(self, *, passed: bool) -> str | None:
        """Saves the recording. Returns why it did not, or why it is incomplete."""
        trouble = "the upstream answered 401" if self._unauthorised else next(iter(self._failed.values()), None)
        if not self.recorded:
            return f"{self.path} was not written: {trouble}" if trouble else None
        gap = f"{self.path} lacks a request: {trouble}. Record it again" if self._failed else None
        if self._save_each and not self._replaces:
            write_atomically(self.path, self._encoder.text())
            return gap if passed else f"{self.path} holds what was recorded, but the run failed"
        reason = "the run failed" if not passed else trouble if self._replaces else None
        if reason:
            kept = f" What was recorded is in {self._partial}." if self._save_each else ""
            return f"{self.path} was {'left as it was' if self.path.exists() else 'not written'}: {reason}.{kept}"
        write_atomically(self.path, self._encoder.text())
        self._partial.unlink(missing_ok=True)
        return gap


def _attempt(request: object) -> bytes:
    return fingerprint([as_dict(request).get("system"), as_dict(request).get("messages")])


def _check_target(path: Path) -> None:
    if path.suffix.lower() != ".json":
        raise BadFile(f"{path}: record into a .json file. `mockclaude convert` turns it into vcrpy's format, and back")
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except FileNotFoundError:
        return
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror}") from None
    if head.strip() and FORMAT.encode() not in head:
        raise BadFile(f"{path}: it is not a mockclaude cassette, so recording will not overwrite it")
