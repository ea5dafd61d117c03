"""`MockClaude`: the public face of the double."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, Union, overload

from .adapters import environment
from .adapters.transport import Transport
from .api.endpoints import API_URL
from .api.models import ModelOverrides, ModelTable
from .api.result import Fault
from .cassette import files
from .cassette.location import Cassette
from .cassette.matching import compile_masks
from .cassette.recorder import RECORD_MODES, RecordMode
from .cassette.scrub import Pattern, compile_patterns
from .checks.findings import Finding
from .checks.policy import Mode, Waiver, make_policy
from .checks.report import CheckFailed
from .checks.table import rule_ids
from .common.real_keys import hide_real_keys
from .common.secrets import Secrets
from .conversation.files import File
from .core.recording import open_cassette
from .core.settings import Settings
from .engine.engine import Engine
from .journal.cache_misses import explain_miss
from .journal.received import ReceivedRequest
from .platforms import NAMES
from .replies.automatic import automatic_reply
from .replies.builders import to_blocks
from .replies.script import Failure, Point, Reply, Step, When, ending
from .replies.shapes import check_shape
from .routes.batch import make_plan
from .routes.batches import BatchesRoute
from .routes.files import FilesRoute
from .run import Run

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic
    from pydantic import BaseModel

PathLike = str | os.PathLike[str]
Block = Union[str, Mapping[str, Any], "BaseModel"]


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

    >>> with MockClaude() as claude:
    ...     claude.reply(thinking("I need the forecast."), tool_use("get_weather", {"location": "Paris"}))
    ...     claude.reply("It is 31°C in Paris.")
    ...     my_agent("What is the weather in Paris?")

    docs/reference.md describes each argument.
    """

    def __init__(
        self,
        check: Mode = "strict",
        *,
        allow: Waiver | Iterable[Waiver] = (),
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
        drift: Literal["notice", "fail"] = "fail",
        keep_errors: bool = False,
        forbid: str | Iterable[str] = (),
        platforms: str | Iterable[str] | None = None,
        match: Literal["request", "order"] = "request",
    ) -> None:
        _one_of("record", record, RECORD_MODES)
        _one_of("drift", drift, ("notice", "fail"))
        _one_of("match", match, ("request", "order"))
        intercepted = NAMES if platforms is None else (platforms,) if isinstance(platforms, str) else tuple(platforms)
        for name in intercepted:
            _one_of("each of platforms", name, NAMES)
        if record != "none" and cassette is None:
            raise ValueError("record needs a cassette to record into")
        used = cassette if isinstance(cassette, Cassette) else Cassette(Path(cassette or ""), 'record="changed"')
        patterns = compile_patterns(() if scrub is None else scrub)
        named_tools = () if isinstance(auto, bool) else {auto} if isinstance(auto, str) else set(auto or ())
        settings = Settings(
            policy=make_policy(check, allow, forbid),
            models=ModelTable(models),
            strict_models=strict_models,
            seed=int(seed),
            shape=check_shape(shape),
            automatic=partial(automatic_reply, named_tools=named_tools) if auto else None,
            masks=compile_masks(mask),
            refuse_drift=drift == "fail",
            remedy=used.remedy,
            cassette=None if cassette is None else used,
            in_order=match == "order" and record != "changed",  # which has to see what changed
            secrets=Secrets(patterns),
        )
        loaded, recorder = [] if scenario is None else [_load_scenario(scenario)], None
        if cassette is not None:
            replayed, recorder = open_cassette(
                used, record, upstream, settings.secrets, settings.masks, keep_errors=keep_errors
            )
            loaded += replayed
        if recorder and upstream:
            settings = replace(settings, upstream=recorder.upstream)
        self._engine = Engine(settings, loaded, recorder)
        self._run = Run(self._engine, serve, intercepted)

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
        headers: Mapping[str, str] | None = None,
        stop_details: Mapping[str, Any] | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> Self:
        """Queues one response: its blocks, or one function that computes them from the request."""
        content = blocks[0] if len(blocks) == 1 and callable(blocks[0]) else to_blocks(blocks)
        stop_reason, fields = ending(stop_reason, stop_details, fields)
        reply = Reply(
            content,
            stop_reason,
            usage or {},
            check_shape(shape),
            fault,
            at,
            delay,
            pace,
            headers=dict(headers or {}),
            fields=fields,
        )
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
        with self._engine.locked():
            self._engine.sources.queue.add(step)
        return self

    def add_file(
        self, content: bytes | str, *, filename: str | None = None, mime_type: str | None = None, id: str | None = None
    ) -> str:
        """Provides a file that can be downloaded, as if a tool had made it, and returns its id."""
        with self._engine.locked():
            return self._engine.route(FilesRoute).files.provide(content, filename, mime_type, id).id

    @property
    def files(self) -> list[File]:
        """What was uploaded or provided, oldest first, with the files that have since been deleted."""
        with self._engine.locked():
            stored = self._engine.route(FilesRoute).files.by_id.values()
            return [replace(file, content=hide_real_keys(file.content, {})) for file in stored]

    def batch(
        self, *, polls: int = 0, expired: str | Collection[str] = (), canceled: str | Collection[str] = ()
    ) -> Self:
        """Says how the next batch goes: how many polls find it in progress, and the custom ids that never run."""
        with self._engine.locked():
            self._engine.route(BatchesRoute).plans.append(make_plan(polls, expired, canceled))
        return self

    def expect(self, rule: str) -> Self:
        """Requires the rule to fire. It still refuses the request, but does not fail the test."""
        self._engine.journal.expected |= rule_ids(rule)
        return self

    def advance(self, seconds: float) -> None:
        """Moves on the clock that cache entries and threads live by."""
        with self._engine.locked():
            self._engine.pipeline.clock.advance(seconds)

    @property
    def requests(self) -> list[ReceivedRequest]:
        with self._engine.locked():
            return list(map(ReceivedRequest, self._engine.journal.entries))

    @property
    def findings(self) -> list[Finding]:
        with self._engine.locked():
            return list(self._engine.journal.findings)

    @property
    def url(self) -> str:
        if self._run.url is None:
            raise RuntimeError(
                "there is a URL only with the claude_server fixture, or inside `with MockClaude(serve=True)`"
            )
        return self._run.url

    def assert_cache_hit(self, index: int = -1) -> None:
        """Asserts that `requests[index]` read all that its predecessor cached, or says which edit made it miss."""
        __tracebackhide__ = True
        with self._engine.locked():
            records = self._engine.journal.records()
            if reason := explain_miss(records[index], records[:index]):
                raise CheckFailed(f"request {records[index].number} missed the prompt cache: {reason}")

    def verify(self) -> None:
        """Raises CheckFailed with the report if anything fails the test, and warns of the rest."""
        __tracebackhide__ = True
        report = self._run.report(again=True)
        # Used without `with`, nothing else would save a recording.
        unsaved = self._run.save_recording(passed=not report) if self._run.active is None else ""
        if report:
            raise CheckFailed(f"{report}\n\n{unsaved}".rstrip())

    def transport(self) -> Any:
        """A transport for httpx or httpx2, sync or async. It works without `with`."""
        return Transport(self._run.handle)

    @overload
    def client(self, *, platform: Literal["anthropic"] = ..., **options: Any) -> "Anthropic": ...
    @overload
    def client(self, *, platform: str, **options: Any) -> Any: ...
    def client(self, *, platform: str = "anthropic", **options: Any) -> Any:
        """A ready SDK client, for the API or for a cloud such as "bedrock". `options` go to its constructor."""
        import anthropic

        if platform != "anthropic":
            return self._cloud_client(platform, "", anthropic.DefaultHttpxClient, options)
        return anthropic.Anthropic(**self._client_options(anthropic.DefaultHttpxClient) | options)

    @overload
    def async_client(self, *, platform: Literal["anthropic"] = ..., **options: Any) -> "AsyncAnthropic": ...
    @overload
    def async_client(self, *, platform: str, **options: Any) -> Any: ...
    def async_client(self, *, platform: str = "anthropic", **options: Any) -> Any:
        import anthropic

        if platform != "anthropic":
            return self._cloud_client(platform, "Async", anthropic.DefaultAsyncHttpxClient, options)
        return anthropic.AsyncAnthropic(**self._client_options(anthropic.DefaultAsyncHttpxClient) | options)

    def _cloud_client(
        self, platform: str, prefix: str, http_client: Callable[..., Any], options: dict[str, Any]
    ) -> Any:
        from .adapters.cloud_sdk import ready_client

        _one_of("platform", platform, NAMES)
        options = {"http_client": http_client(transport=self.transport(), trust_env=False), **options}
        return ready_client(platform, prefix, options, recording=bool(self._engine.recorder))

    def _client_options(self, http_client: Callable[..., Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"base_url": self._run.url or API_URL}
        if not (self._engine.recorder and environment.has_credentials()):
            options["api_key"] = environment.FAKE_KEY
        if not self._run.url and not self._run.router:
            options["http_client"] = http_client(transport=self.transport(), trust_env=False)
        return options

    def mount(self, router: Any) -> Any:
        """Adds the double as a route of a respx router, and returns the route. Earlier routes go first."""
        from .adapters.respx import add_route

        if self._run.active is None:
            raise RuntimeError(
                "mount needs the claude fixture, or `with MockClaude() as claude`: respx alone misses httpx2"
            )
        self._run.router = router
        return add_route(router, self._run.handle)

    def __enter__(self) -> Self:
        self._run.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        report = self._run.finish(passed=error is None)
        if report and error is None:
            raise CheckFailed(report)
        if error is not None and (note := report or self._run.unsaved):
            error.add_note(f"\n{note}")


def run_of(double: MockClaude) -> Run:
    """For a host, such as the pytest plugin, that starts and judges a double in steps of its own."""
    return double._run
