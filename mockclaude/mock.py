"""`MockClaude`: the double as a Python test uses it."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, Union, overload

from . import files
from .adapters.intercept import environment
from .adapters.intercept.transport import Transport
from .api.catalog.models import ModelOverrides, ModelTable
from .api.conversation.files import File
from .api.exceptions import InvalidValue, WrongState
from .api.http import API_URL
from .api.results import Fault
from .api.secrets.hiding import Secrets
from .cassette.files import Cassette
from .cassette.matching.questions import compile_masks
from .cassette.recording.recorder import RECORD_MODES, RecordMode
from .cassette.scrub import Pattern, compile_patterns
from .checks.findings import Finding
from .checks.policy import Mode, Waiver, make_policy
from .checks.received import ReceivedRequest
from .checks.report import CheckFailed
from .checks.verdict import Reporter
from .double.directing import new_director
from .double.double import Double
from .double.settings import Settings
from .files import open_cassette
from .platforms import NAMES
from .replies.automatic import NamedTools, automatic_reply
from .replies.builders import to_blocks
from .replies.script import ErrorReply, Point, Reply, ScriptStep, When, ending
from .replies.shapes import check_shape
from .run import Run

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic
    from pydantic import BaseModel

PathLike = str | os.PathLike[str]
Block = Union[str, Mapping[str, Any], "BaseModel"]


class MockClaude:
    """Stands in for the Messages API. The `claude` fixture is one.

    As a context manager it intercepts every client in the process, and calls `verify()` on a clean exit.

    >>> with MockClaude() as claude:
    ...     claude.reply(thinking("I need the forecast."), tool_use("get_weather", {"location": "Paris"}))
    ...     claude.reply("It is 31°C in Paris.")
    ...     my_agent("What is the weather in Paris?")

    Args:
        check: "strict" refuses what the API refuses, and any reply that comes back changed. "api" refuses only what
            the API does, and "off" checks nothing.
        allow: Rules to switch off: an id such as "echo-text-changed", "RULE:past" for finished turns only, or a
            function that takes a `Finding` and returns whether to waive it.
        scenario: A script that every new conversation starts from the top: the path of a YAML or JSON file, or the
            same structure, such as `{"replies": ["Hello."]}`.
        cassette: The path of a recording to replay, such as "cassettes/weather.json".
        record: "none" only replays. "once" records if there is no recording yet, "changed" records what no longer
            matches, "new_episodes" does the same but drops nothing, and "all" records everything again.
        upstream: The URL to record from. By default it is ANTHROPIC_BASE_URL, or else the live API.
        seed: Varies ids, signatures and the shape "mixed".
        serve: Also listen on a loopback port, at `url`, for child processes and native code.
        auto: Make up a reply where none is scripted: True, or the names of the tools that such replies call.
        shape: An awkward form for every scripted reply, such as "tiny-deltas".
        models: Models to add or correct, such as `{"claude-opus-6": "claude-opus-5-6"}` for one that is like another.
        strict_models: Answer 404 for unknown and retired models, where the default is a notice.
        scrub: Regular expressions for text to keep out of the cassette and of findings, beside the usual secrets.
        mask: Text to ignore when matching a recording: "timestamps", "ids" or regular expressions.
        drift: "fail" refuses a request whose settings differ from its recording, and "notice" replays it.
        keep_errors: Record the upstream's failures as they are.
        forbid: The ids of notices that are to fail the test, and of optional rules to switch on.
        platforms: The platforms to intercept, such as ["anthropic", "bedrock"]. By default, all.
        match: "request" finds a recording by what is asked, and "order" serves them in recorded order.
        situation: What is to go wrong, as shake and probe name it, such as "cut-call@2". Or the path of a saved one.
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
        situation: PathLike | None = None,
    ) -> None:
        _check_one_of("record", record, RECORD_MODES)
        _check_one_of("drift", drift, ("notice", "fail"))
        _check_one_of("match", match, ("request", "order"))
        intercepted = _platform_names(platforms)
        if record != "none" and cassette is None:
            raise InvalidValue("record needs a cassette to record into")

        pinned = None
        director = new_director()
        if situation is not None:
            from .explore.hosting import Pinned  # a plain test needs none of the explorer

            pinned = Pinned(situation)
            director = pinned.director
        if director and not director.may_record:
            record = "none"

        settings = Settings(
            policy=make_policy(check, allow, forbid),
            models=ModelTable(models),
            strict_models=strict_models,
            seed=int(seed),
            shape=check_shape(shape),
            masks=compile_masks(mask),
            refuse_drift=drift == "fail",
            in_order=match == "order" and record != "changed",  # which has to see what changed
            secrets=Secrets(compile_patterns(scrub or ())),
        )
        if auto:
            settings = _with_automatic_replies(settings, auto)

        loaded = []
        recorder = None
        if scenario is not None:
            loaded.append(_load_scenario(scenario))
        if cassette is not None:
            if not isinstance(cassette, Cassette):
                cassette = Cassette(Path(cassette), remedy='record="changed"')
            settings = replace(settings, cassette=cassette, remedy=cassette.remedy)
            replayed, recorder = open_cassette(
                cassette, record, upstream, settings.secrets, settings.masks, keep_errors=keep_errors
            )
            loaded += replayed
        if recorder and upstream:
            settings = replace(settings, upstream=recorder.upstream)

        self._double = Double(settings, loaded, recorder, director=director)
        reporter = Reporter('MockClaude(allow=["{}"])')
        self._run = Run(self._double, recorder, reporter, serve=serve, platforms=intercepted, pinned=pinned)

    # Scripting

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
        """Queues one response. Replies are used in order, and one that is never used fails the test.

        >>> claude.reply(thinking("I need the forecast."), tool_use("get_weather", {"location": "Paris"}))
        >>> claude.reply("It is 31°C.", when={"tool_result": "31"})

        Args:
            blocks: Its content: text, the results of `thinking`, `tool_use` and the like, or blocks as the API sends
                them. Or one function that computes those from the `ReceivedRequest`. It has no thinking unless you
                script some.
            when: Which requests it is for: text or a compiled pattern in the user's last words or a tool result; a
                dict such as `{"system": "triage"}`; or a function of the request.
            times: How often it is used. None is any number of times, including none.
            stop_reason: In place of the one that follows from the content, such as "refusal" or "pause_turn".
            usage: Counts to report in place of the estimates, such as `{"input_tokens": 150_000}`.
            shape: An awkward form for this reply, such as "tiny-deltas".
            fault: What goes wrong on the way: "drop" loses the connection, "end" ends the stream early, "error" sends
                an error event, and "stall" goes silent.
            at: Where the fault strikes: a point such as "in_tool_input", or a count of events.
            delay: Seconds before the response starts.
            pace: Seconds between the events of a stream.
            headers: Response headers to add or replace.
            stop_details: The details of a refusal, such as `{"category": "cyber"}`.
            fields: Other fields of the message, such as `{"stop_sequence": "END"}`.
        """
        is_computed = len(blocks) == 1 and callable(blocks[0])
        content: Any = blocks[0] if is_computed else to_blocks(blocks)
        stop_reason, fields = ending(stop_reason, stop_details, fields)
        reply = Reply(
            content,
            stop_reason=stop_reason,
            usage=usage or {},
            shape=check_shape(shape),
            fault=fault,
            at=at,
            delay=delay,
            pace=pace,
            headers=dict(headers or {}),
            fields=fields,
        )
        self._double.queue([ScriptStep(reply, when, times)])
        return self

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
        """Queues an API error. The SDK retries 408, 409, 429 and 5xx twice, so `times=3` makes it give up.

        >>> claude.error(529).reply("Hello.")  # the retry gets the reply

        Args:
            status: From 400 to 599. The error's type follows from it.
            message: In place of the API's usual one.
            when: Which requests it is for, as for `reply`.
            times: How often it is used. None is any number of times.
            error_code: For `error.details.error_code`.
            retry_after: Seconds, for the retry-after header.
            headers: Response headers to add or replace.
        """
        failure = ErrorReply(status, message, error_code, retry_after, headers or {})
        self._double.queue([ScriptStep(failure, when, times)])
        return self

    def add_file(
        self, content: bytes | str, *, filename: str | None = None, mime_type: str | None = None, id: str | None = None
    ) -> str:
        """Provides a file that can be downloaded, as if a tool had made it, and returns its id.

        >>> file_id = claude.add_file("city,degrees", filename="weather.csv")

        Args:
            content: Its bytes, or text.
            filename: Its name.
            mime_type: By default, it is guessed.
            id: By default, one is made up.
        """
        return self._double.provide_file(content, filename, mime_type, id).id

    def batch(
        self, *, polls: int = 0, expired: str | Collection[str] = (), canceled: str | Collection[str] = ()
    ) -> Self:
        """Says how the next message batch goes. Its entries take queued replies as any request does.

        >>> claude.batch(polls=2, expired=["second"])

        Args:
            polls: How many polls find it still in progress.
            expired: The custom ids of entries that expire.
            canceled: The custom ids of entries that are canceled.
        """
        self._double.plan_batch(polls, expired, canceled)
        return self

    def expect(self, rule: str) -> Self:
        """Requires a rule to fire. It still refuses the request, but does not fail the test.

        >>> claude.expect("text-empty")

        Args:
            rule: Its id.
        """
        self._double.expect(rule)
        return self

    def advance(self, seconds: float) -> None:
        """Moves on the clock that cache entries and threads live by. It takes no real time.

        >>> claude.advance(301)  # a five-minute cache entry has now expired

        Args:
            seconds: How far, from 0.
        """
        self._double.advance(seconds)

    # What happened

    @property
    def requests(self) -> list[ReceivedRequest]:
        """The requests that arrived, oldest first.

        >>> claude.requests[-1].user_text
        'What is the weather in Paris?'
        """
        return self._double.requests()

    @property
    def findings(self) -> list[Finding]:
        """What was found in the requests, whether or not it fails the test.

        >>> [finding.rule for finding in claude.findings]
        ['echo-thinking-dropped']
        """
        return self._double.findings()

    @property
    def usage(self) -> dict[str, Any]:
        """The tokens of all requests so far, with the keys of the API's `usage`.

        A scripted reply's counts are estimates, unless its `usage` gives them. A recording's are the API's.

        >>> assert claude.usage["cache_read_input_tokens"] > claude.usage["input_tokens"]
        """
        return self._double.bill().usage

    @property
    def cost(self) -> float:
        """What all requests so far would cost, in US dollars at list prices. A model with no price is a LookupError.

        >>> assert claude.cost < 0.05
        """
        return self._double.bill().cost()

    @property
    def files(self) -> list[File]:
        """What was uploaded or provided, oldest first, with the files that have since been deleted.

        >>> [file.filename for file in claude.files]
        ['report.pdf']
        """
        return self._double.files()

    def assert_cache_hit(self, index: int = -1) -> None:
        """Asserts that a request read all that its predecessor had cached, or says which edit made it miss.

        >>> claude.assert_cache_hit()

        Args:
            index: Of the request in `requests`. By default, the last.
        """
        __tracebackhide__ = True
        if reason := self._double.why_the_cache_missed(index):
            raise CheckFailed(reason)

    def verify(self) -> None:
        """Raises `CheckFailed` with the report if anything fails the test, and warns of the rest.

        The fixture and `with` do this at the end. What it has reported is not raised again there.

        >>> with pytest.raises(CheckFailed, match="echo-thinking-dropped"):
        ...     claude.verify()
        """
        __tracebackhide__ = True
        report = self._run.report(again=True)
        unsaved = ""
        if not self._run.is_intercepting:  # without `with`, nothing else would save a recording
            unsaved = self._run.save_recording(passed=not report)
        if report:
            raise CheckFailed(f"{report}\n\n{unsaved}".rstrip())

    # Ways to reach it

    @property
    def url(self) -> str:
        """The base URL of its server. There is one with the `claude_server` fixture, or with `serve=True`.

        >>> subprocess.run(["node", "agent.js", "--base-url", claude_server.url])
        """
        if self._run.url is None:
            raise WrongState(
                "there is a URL only with the claude_server fixture, or inside `with MockClaude(serve=True)`"
            )
        return self._run.url

    def transport(self) -> Any:
        """A transport for httpx or httpx2, sync or async. It works without `with`.

        >>> httpx.Client(transport=claude.transport())
        """
        return Transport(self._run.handle)

    @overload
    def client(self, *, platform: Literal["anthropic"] = ..., **options: Any) -> "Anthropic": ...
    @overload
    def client(self, *, platform: str, **options: Any) -> Any: ...
    def client(self, *, platform: str = "anthropic", **options: Any) -> Any:
        """An SDK client that talks to this double. It works without `with`.

        >>> claude.client(max_retries=0).messages.create(...)

        Args:
            platform: "anthropic", or a cloud such as "bedrock" or "vertex".
            options: For the client's constructor.
        """
        import anthropic

        if platform != "anthropic":
            return self._cloud_client(platform, "", anthropic.DefaultHttpxClient, options)
        return anthropic.Anthropic(**self._client_options(anthropic.DefaultHttpxClient) | options)

    @overload
    def async_client(self, *, platform: Literal["anthropic"] = ..., **options: Any) -> "AsyncAnthropic": ...
    @overload
    def async_client(self, *, platform: str, **options: Any) -> Any: ...
    def async_client(self, *, platform: str = "anthropic", **options: Any) -> Any:
        """An async SDK client that talks to this double. It works without `with`.

        >>> await claude.async_client().messages.create(...)

        Args:
            platform: "anthropic", or a cloud such as "bedrock" or "vertex".
            options: For the client's constructor.
        """
        import anthropic

        if platform != "anthropic":
            return self._cloud_client(platform, "Async", anthropic.DefaultAsyncHttpxClient, options)
        return anthropic.AsyncAnthropic(**self._client_options(anthropic.DefaultAsyncHttpxClient) | options)

    def _cloud_client(
        self, platform: str, prefix: str, http_client: Callable[..., Any], options: dict[str, Any]
    ) -> Any:
        from .adapters.intercept.cloud_sdk import ready_client

        _check_one_of("platform", platform, NAMES)
        options = {"http_client": http_client(transport=self.transport(), trust_env=False), **options}
        return ready_client(platform, prefix, options, recording=self._double.is_recording)

    def _client_options(self, http_client: Callable[..., Any]) -> dict[str, Any]:
        options: dict[str, Any] = {"base_url": self._run.url or API_URL}
        if not (self._double.is_recording and environment.has_credentials()):
            options["api_key"] = environment.FAKE_KEY
        if not self._run.url and not self._run.router:
            options["http_client"] = http_client(transport=self.transport(), trust_env=False)
        return options

    def mount(self, router: Any) -> Any:
        """Adds the double as a route of a respx router, and returns the route. Earlier routes go first.

        >>> route = claude.mount(respx_mock)

        Args:
            router: A `respx.Router`.
        """
        from .adapters.intercept.respx import add_route

        if not self._run.is_intercepting:
            raise WrongState(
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
        report = self._run.stop(passed=error is None)
        unsaved = self._run.save_recording(passed=error is None and not report)
        text = f"{report}\n\n{unsaved}".strip()
        if error is None and report:
            raise CheckFailed(text)
        if error is not None and text:
            error.add_note(f"\n{text}")


def hosted(arguments: Mapping[str, Any], reporter: Reporter | None = None) -> tuple[MockClaude, Run]:
    """A double for a test runner, with the `Run` by which the runner starts, judges and stops it.

    The `reporter` speaks to the user in the runner's own terms.
    """
    claude = MockClaude(**arguments)
    run = claude._run
    run.reporter = reporter or run.reporter
    return claude, run


def _check_one_of(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InvalidValue(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def _platform_names(platforms: str | Iterable[str] | None) -> tuple[str, ...]:
    if platforms is None:
        return NAMES
    names = (platforms,) if isinstance(platforms, str) else tuple(platforms)
    for name in names:
        _check_one_of("each of platforms", name, NAMES)
    return names


def _with_automatic_replies(settings: Settings, auto: bool | Iterable[str]) -> Settings:
    if isinstance(auto, bool):
        return replace(settings, automatic=automatic_reply)
    names = {auto} if isinstance(auto, str) else set(auto)
    return replace(settings, automatic=partial(automatic_reply, named_tools=names), named_tools=NamedTools(names))


def _load_scenario(scenario: PathLike | Mapping[str, Any] | Sequence[Any]) -> files.Loaded:
    if isinstance(scenario, str | os.PathLike):
        return files.load(Path(scenario))
    from .replies.scenarios.format import parse_scenario  # pydantic is imported only for a scenario

    return files.Loaded("the scenario", parse_scenario(scenario, "the scenario"))
