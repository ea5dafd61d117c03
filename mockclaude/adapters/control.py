"""The control routes under /_mockclaude/."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from urllib.parse import parse_qsl

from ..api.errors import envelope
from ..cassette.scrub import Scrubber
from ..checks.findings import Finding, describe
from ..checks.report import format_report
from ..checks.rule import Hit
from ..checks.rules.envelope import read_body
from ..checks.table import rule_ids
from ..common.http import HttpRequest, Response, json_response
from ..common.secrets import hide_keys
from ..common.values import Json
from ..engine.engine import Engine
from ..journal.received import ReceivedRequest
from ..routes.batch import Plan, make_plan
from ..routes.batches import BatchesRoute
from ..routes.files import FilesRoute, metadata

PREFIX = "/_mockclaude"
PRIVATE = [("cache-control", "no-store"), ("x-content-type-options", "nosniff"), ("referrer-policy", "no-referrer")]


def error(status: int, message: str) -> Response:
    return json_response(
        status, envelope(status, hide_keys(f"mockclaude: {message}"), None), [("x-should-retry", "false")]
    )


def _body(engine: Engine, request: HttpRequest) -> Json:
    body = read_body(request, engine.pipeline.parser)
    if isinstance(body, Hit):
        raise ValueError(describe(body).message)
    return body


def _finding(finding: Finding) -> Json:
    """Hidden again, since a later request may have shown that some of its text is a credential."""
    return finding.to_json() | {"message": hide_keys(finding.message)}


def _requests(engine: Engine, request: HttpRequest) -> object:
    with engine.locked():
        received = list(map(ReceivedRequest, engine.journal.entries))
    scrubber = Scrubber(engine.pipeline.settings.secrets)
    return [
        {"number": each.number, "method": each.method, "path": hide_keys(each.path), "status": each.status}
        | {
            "headers": each.headers,
            "body": scrubber.request(each.body),
            "findings": list(map(_finding, each.findings)),
        }
        for each in received
    ]


def _findings(engine: Engine, request: HttpRequest) -> object:
    with engine.locked():
        return list(map(_finding, engine.journal.read_findings()))


def _replies(engine: Engine, request: HttpRequest) -> object:
    from ..replies.scenario_format import parse_scenario  # importing pydantic would slow every start-up

    body = _body(engine, request)
    if "conversations" in body:
        raise ValueError("the queue takes replies, each with its own when; conversations belong in a scenario file")
    [conversation] = parse_scenario(body, "the queue")
    with engine.locked():
        for step in conversation.steps:
            engine.sources.queue.add(step)
        return {"queued": len(engine.sources.queue.waiting)}


def _expect(engine: Engine, request: HttpRequest) -> object:
    rule = _body(engine, request).get("rule")
    if not isinstance(rule, str):
        raise ValueError('expected {"rule": ID}')
    with engine.locked():
        engine.journal.expected |= rule_ids(rule)
    return {"status": "ok"}


def _verify(engine: Engine, request: HttpRequest) -> object:
    """The caller's test now answers for these failures, so they no longer count towards the exit status."""
    with engine.locked():
        failing, _ = engine.outcome()
        engine.journal.acknowledge()
    report = hide_keys(format_report(failing, "--allow {}".format))
    return {"ok": not failing, "report": report, "findings": list(map(_finding, failing))}


def _reset(engine: Engine, request: HttpRequest) -> object:
    engine.reset()
    return {"status": "ok"}


def _clock(engine: Engine, request: HttpRequest) -> object:
    seconds = _body(engine, request).get("advance")
    if not isinstance(seconds, int | float):
        raise ValueError('expected {"advance": SECONDS}')
    with engine.locked():
        engine.pipeline.clock.advance(seconds)
    return {"status": "ok"}


def _batch(engine: Engine, request: HttpRequest) -> object:
    body = _body(engine, request)
    if not body.keys() <= set(Plan._fields):
        raise ValueError(f"expected any of {', '.join(Plan._fields)}")
    with engine.locked():
        engine.route(BatchesRoute).plans.append(make_plan(**body))
    return {"status": "ok"}


def _provide_file(engine: Engine, request: HttpRequest) -> object:
    body = dict(_body(engine, request))
    given = {name: body.pop(name) for name in ("text", "base64") if name in body}
    if list(map(type, given.values())) != [str] or not body.keys() <= {"filename", "mime_type", "id"}:
        raise ValueError("expected a string in either text or base64, and any of filename, mime_type, id")
    content = given["text"] if "text" in given else b64decode("".join(given["base64"].split()), validate=True)
    with engine.locked():
        return metadata(engine.route(FilesRoute).files.provide(content, **body))


def _files(engine: Engine, request: HttpRequest) -> object:
    """Content can be large, so only a file that is asked for by its id comes with it."""
    id = dict(parse_qsl(request.query)).get("id")
    with engine.locked():
        files = dict(engine.route(FilesRoute).files.by_id)
    if id is None:
        return [metadata(file) | {"deleted": file.deleted} for file in files.values()]
    if id not in files:
        raise ValueError(f"there is no file with the id {id[:100]!r}")
    file = files[id]
    content = None if file.content is None else b64encode(file.content).decode()
    return metadata(file) | {"deleted": file.deleted, "base64": content}


_ROUTES: dict[str, tuple[str, Callable[[Engine, HttpRequest], object]]] = {
    "/health": ("GET", lambda engine, request: {"status": "ok"}),
    "/requests": ("GET", _requests),
    "/findings": ("GET", _findings),
    "/replies": ("POST", _replies),
    "/expect": ("POST", _expect),
    "/verify": ("POST", _verify),
    "/reset": ("POST", _reset),
    "/clock": ("POST", _clock),
    "/batch": ("POST", _batch),
    "/file": ("POST", _provide_file),
    "/files": ("GET", _files),
}


def handle(engine: Engine, request: HttpRequest) -> Response:
    route = request.path.removeprefix(PREFIX)
    if route not in _ROUTES:
        return error(404, f"no such control route; there are {', '.join(name[1:] for name in _ROUTES)}")
    method, function = _ROUTES[route]
    if request.method != method:
        return error(405, f"use {method} for this route")
    with engine.pipeline.settings.secrets.in_force():
        try:
            return json_response(200, function(engine, request), PRIVATE)
        except ValueError as problem:
            return error(400, str(problem))
