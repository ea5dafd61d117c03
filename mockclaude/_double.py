"""`MockClaude`: the public face of the double."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self

from .adapters import environment, intercept
from .adapters.transport import Transport
from .api.http import API_URL
from .api.models import ModelOverrides, ModelTable
from .cassette import files
from .cassette.matching import compile_masks
from .cassette.scrub import Pattern
from .checks.findings import Finding, describe
from .checks.report import CheckFailed, MockClaudeWarning, format_each, format_report
from .checks.review import MODES, Mode, Policy
from .checks.rule import hit
from .checks.table import rule_ids
from .core.cache_misses import explain_miss
from .core.engine import Engine
from .core.recording import RECORD_MODES, RecordMode, open_cassette
from .core.settings import Settings
from .replies.builders import to_blocks
from .replies.received import ReceivedRequest
from .replies.script import Failure, Fault, Point, Reply, Step, When
from .replies.shapes import check_shape

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic

PathLike = str | os.PathLike[str]
Block = str | Mapping[str, Any]


def _one_of(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def _load_scenario(scenario: PathLike | Mapping[str, Any] | Sequence[Any]) -> files.Loaded:
    if isinstance(scenario, str | os.PathLike):
        return files.load(Path(scenario))
    from .replies.scenario_format import parse_scenario  # pydantic is imported only for a scenario

    return files.Loaded("the scenario", parse_scenario(scenario, "the scenario"))


class MockClaude:
    """Stands in for the Messages API. As a context manager it intercepts, and calls `verify()` on a clean exit.

    docs/reference.md describes each argument.
    """

    def __init__(
        self,
        check: Mode = "strict",
        *,
        allow: str | Iterable[str] = (),
        scenario: PathLike | Mapping[str, Any] | Sequence[Any] | None = None,
        cassette: PathLike | None = None,
        record: RecordMode = "none",
        upstream: str | None = None,
        seed: int = 0,
        serve: bool = False,
        auto: bool | Iterable[str] = False,
        shape: str | None = None,
        models: ModelOverrides | None = None,
        strict_models: bool = False,
        scrub: Pattern | Iterable[Pattern] = (),
        mask: Pattern | Iterable[Pattern] = (),
        drift: Literal["notice", "fail"] = "notice",
        keep_errors: bool = False,
    ) -> None:
        _one_of("check", check, MODES)
        _one_of("record", record, RECORD_MODES)
        _one_of("drift", drift, ("notice", "fail"))
        if record != "none" and cassette is None:
            raise ValueError("record needs a cassette to record into")
        settings = Settings(
            policy=Policy(check, rule_ids(allow)),
            models=ModelTable(models),
            strict_models=strict_models,
            seed=int(seed),
            shape=check_shape(shape),
            automatic=bool(auto),
            automatic_tools=() if isinstance(auto, bool) else {auto} if isinstance(auto, str) else set(auto),
            masks=compile_masks(mask),
            refuse_drift=drift == "fail",
        )
        loaded, recorder = [] if scenario is None else [_load_scenario(scenario)], None
        if cassette is not None:
            replayed, recorder = open_cassette(Path(cassette), record, upstream, scrub, keep_errors=keep_errors)
            loaded += replayed
        self._engine = Engine(settings, loaded, recorder)
        self._serve = serve
        self._url: str | None = None
        self._active: ExitStack | None = None
        self._router: Any = None
        self._reported: list[Finding] = []
        self._waiver = 'MockClaude(allow=["{}"])'.format
        self._warn: Callable[[str], None] = partial(warnings.warn, category=MockClaudeWarning, stacklevel=4)

    def reply(
        self,
        *blocks: Block | Sequence[Block] | Callable[[ReceivedRequest], Block | Sequence[Block]],
        when: When | None = None,
        times: int | None = 1,
        stop_reason: str | None = None,
        usage: Mapping[str, Any] | None = None,
        shape: str | None = None,
        fault: Fault | None = None,
        at: Point | int = "middle",
        delay: float = 0,
        pace: float = 0,
    ) -> Self:
        """Queues one response: its blocks, or one function that computes them from the request."""
        content = blocks[0] if len(blocks) == 1 and callable(blocks[0]) else to_blocks(blocks)
        reply = Reply(content, stop_reason, usage or {}, check_shape(shape), fault, at, delay, pace)
        return self._queue(Step(reply, when, times))

    def error(
        self,
        status: int,
        message: str | None = None,
        *,
        when: When | None = None,
        times: int | None = 1,
        error_code: str | None = None,
        retry_after: float | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Self:
        """Queues an API error. The SDK retries 408, 409, 429 and 5xx twice, so `times=3` makes it give up."""
        return self._queue(Step(Failure(status, message, error_code, retry_after, headers or {}), when, times))

    def _queue(self, step: Step) -> Self:
        with self._engine.lock:
            self._engine.sources.queue.add(step)
        return self

    def expect(self, rule: str) -> Self:
        """Requires the rule to fire. It still refuses the request, but does not fail the test."""
        self._engine.journal.expected |= rule_ids(rule)
        return self

    def advance(self, seconds: float) -> None:
        """Moves on the clock that cache entries and threads live by."""
        with self._engine.lock:
            self._engine.responder.clock.advance(seconds)

    @property
    def requests(self) -> list[ReceivedRequest]:
        with self._engine.lock:
            return list(self._engine.journal.requests)

    @property
    def findings(self) -> list[Finding]:
        with self._engine.lock:
            return list(self._engine.journal.findings)

    @property
    def url(self) -> str:
        if self._url is None:
            raise RuntimeError(
                "there is a URL only with the claude_server fixture, or inside `with MockClaude(serve=True)`"
            )
        return self._url

    def assert_cache_hit(self, index: int = -1) -> None:
        """Asserts that `requests[index]` read all that its predecessor cached, or says which edit made it miss."""
        __tracebackhide__ = True
        requests = self.requests
        request = requests[index]
        if reason := explain_miss(request, requests[: requests.index(request)]):
            raise CheckFailed(f"request {request.number} missed the prompt cache: {reason}")

    def verify(self) -> None:
        """Raises CheckFailed with the report if anything fails the test, and warns of the rest."""
        __tracebackhide__ = True
        if report := self._report(again=True):
            raise CheckFailed(report)
        if self._active is None:  # used without `with`, so nothing else would save a recording
            self._save_recording(passed=True)

    def _report(self, *, again: bool = False, with_unused: bool = True) -> str:
        """What fails the test. Unless `again`, leaves out what was reported before, which the test has dealt with."""
        failing, warned = self._engine.outcome()
        if not with_unused:
            failing, warned = ([each for each in found if each.request is not None] for found in (failing, warned))
        seen, self._reported = self._reported, [*self._reported, *failing, *warned]
        report = format_report((each for each in failing if again or each not in seen), self._waiver)
        # Where warnings are errors, one must not take the place of the report.
        for text in [] if report else format_each(each for each in warned if each not in seen):
            self._warn(text)
        return report

    def transport(self) -> Any:
        """A transport for httpx or httpx2, sync or async. It works without `with`."""
        return Transport(self._engine.handle)

    def client(self, **options: Any) -> "Anthropic":
        """A ready SDK client. `options` go to its constructor."""
        import anthropic

        return anthropic.Anthropic(**self._client_options(anthropic.DefaultHttpxClient) | options)

    def async_client(self, **options: Any) -> "AsyncAnthropic":
        import anthropic

        return anthropic.AsyncAnthropic(**self._client_options(anthropic.DefaultAsyncHttpxClient) | options)

    def _client_options(self, http_client: Callable[..., Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"base_url": self._url or API_URL}
        if not (self._engine.recorder and environment.has_credentials()):
            options["api_key"] = environment.FAKE_KEY
        if not self._url and not self._router:
            options["http_client"] = http_client(transport=self.transport(), trust_env=False)
        return options

    def mount(self, router: Any) -> Any:
        """Adds the double as a route of a respx router, and returns the route. Earlier routes go first."""
        from .adapters.respx import add_route

        if self._active is None:
            raise RuntimeError(
                "mount needs the claude fixture, or `with MockClaude() as claude`: respx alone misses httpx2"
            )
        self._router = router
        return add_route(router, self._engine.handle)

    def _through_router(self, transport: Transport) -> Any:
        if self._router is None:
            return transport
        from .adapters.respx import ThroughRouter

        return ThroughRouter(self._router, transport)

    def __enter__(self) -> Self:
        if self._active is not None:
            raise RuntimeError("this double is already intercepting")
        with ExitStack() as stack:
            if self._serve:
                from .adapters import pool  # it imports uvicorn

                server = pool.borrow(self._engine)
                stack.callback(pool.give_back, server)
                self._url = server.url
            base_urls = tuple(filter(None, map(os.environ.get, environment.BASE_URL_VARIABLES)))
            claim = intercept.Claim(self._engine, base_urls, self._through_router)
            intercept.start(claim)
            stack.callback(intercept.stop, claim)
            changes = environment.changes_for(self._url or environment.NOWHERE, recording=bool(self._engine.recorder))
            stack.callback(partial(environment.apply, environment.apply(changes)))
            self._active = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        report = self._finish(passed=error is None)
        if report and error is None:
            raise CheckFailed(report)
        if report and error is not None:
            error.add_note(f"\n{report}")

    def _finish(self, *, passed: bool) -> str:
        """Stops intercepting, saves a recording if all went well, and returns what is left to report."""
        if self._active is not None:
            self._active.close()
        self._active = self._url = self._router = None
        report = self._report(with_unused=passed)
        self._save_recording(passed=passed and not report)
        return report

    def _save_recording(self, *, passed: bool) -> None:
        recorder = self._engine.recorder
        with self._engine.lock:
            problem = recorder.finish(passed=passed) if recorder else None
        if problem and passed:
            finding = describe(hit("recording-not-saved", text=problem))
            self._warn(format_report([finding]))
