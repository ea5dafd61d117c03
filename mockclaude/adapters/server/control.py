"""The control routes under /_mockclaude/. Each is one of the double's operations, with JSON in and out."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from urllib.parse import parse_qsl

from ...api.conversation.files import File
from ...api.conversation.history import History
from ...api.conversation.parsing import BodyParser
from ...api.exceptions import InvalidValue
from ...api.http import HttpRequest, Response, json_response
from ...api.results import envelope
from ...api.secrets.hiding import hide_keys
from ...api.values import Json
from ...cassette.scrub import Scrubber
from ...checks.findings import Finding, describe
from ...checks.report import format_report
from ...checks.rule import Hit
from ...checks.rules.envelope import read_body
from ...double.double import Double
from ...double.routes.files import metadata

PREFIX = "/_mockclaude"
_OK = {"status": "ok"}
_BATCH_FIELDS = ("polls", "expired", "canceled")
PRIVATE = [("cache-control", "no-store"), ("x-content-type-options", "nosniff"), ("referrer-policy", "no-referrer")]


def error(status: int, message: str) -> Response:
    body = envelope(status, hide_keys(f"mockclaude: {message}"), None)
    return json_response(status, body, [("x-should-retry", "false")])


def _body(request: HttpRequest) -> Json:
    body = read_body(request, BodyParser(History()))
    if isinstance(body, Hit):
        raise InvalidValue(describe(body).message)
    return body


def _finding(finding: Finding) -> Json:
    """Hidden again, since a later request may have shown that some of its text is a credential."""
    return finding.to_json() | {"message": hide_keys(finding.message)}


def _health(double: Double, request: HttpRequest) -> object:
    return _OK


def _requests(double: Double, request: HttpRequest) -> object:
    scrubber = Scrubber(double.settings.secrets)
    return [
        {
            "number": each.number,
            "method": each.method,
            "path": hide_keys(each.path),
            "status": each.status,
            "arrived_at": each.arrived_at,
            "delivered": each.delivered,
            "closed": each.closed,
            "headers": each.headers,
            "body": scrubber.request(each.body),
            "findings": [_finding(finding) for finding in each.findings],
        }
        for each in double.requests()
    ]


def _findings(double: Double, request: HttpRequest) -> object:
    return list(map(_finding, double.findings(mark_read=True)))


def _replies(double: Double, request: HttpRequest) -> object:
    from ...replies.scenarios.format import parse_scenario  # importing pydantic would slow every start-up

    body = _body(request)
    if "conversations" in body:
        raise InvalidValue("the queue takes replies, each with its own when; conversations belong in a scenario file")
    [conversation] = parse_scenario(body, "the queue")
    return {"queued": double.queue(conversation.steps)}


def _queue(double: Double, request: HttpRequest) -> object:
    queue = double.journal().queue
    replies = [reply._asdict() | {"summary": hide_keys(reply.summary)} for reply in queue.first]
    return {"queued": queue.waiting, "replies": replies}


def _unqueue(double: Double, request: HttpRequest) -> object:
    id = _body(request).get("id")
    if not isinstance(id, str):
        raise InvalidValue('expected {"id": ID}, with an id from GET queue')
    return {"queued": double.unqueue(id)}


def _expect(double: Double, request: HttpRequest) -> object:
    rule = _body(request).get("rule")
    if not isinstance(rule, str):
        raise InvalidValue('expected {"rule": ID}')
    double.expect(rule)
    return _OK


def _verify(double: Double, request: HttpRequest) -> object:
    """The caller's test now answers for these failures, so they no longer count towards the exit status."""
    verdict = double.verdict(acknowledge=True)
    report = hide_keys(format_report(verdict.failures, "--allow {}".format))
    findings = [_finding(finding) for finding in verdict.failures]
    return {"ok": verdict.passed, "report": report, "findings": findings}


def _reset(double: Double, request: HttpRequest) -> object:
    double.reset()
    return _OK


def _clock(double: Double, request: HttpRequest) -> object:
    seconds = _body(request).get("advance")
    if not isinstance(seconds, int | float):
        raise InvalidValue('expected {"advance": SECONDS}')
    double.advance(seconds)
    return _OK


def _batch(double: Double, request: HttpRequest) -> object:
    body = _body(request)
    if not body.keys() <= set(_BATCH_FIELDS):
        raise InvalidValue(f"expected any of {', '.join(_BATCH_FIELDS)}")
    double.plan_batch(**body)
    return _OK


def _provide_file(double: Double, request: HttpRequest) -> object:
    fields = dict(_body(request))
    is_base64 = "base64" in fields
    given = [fields.pop(name) for name in ("text", "base64") if name in fields]
    is_one_string = len(given) == 1 and isinstance(given[0], str)
    if not is_one_string or not fields.keys() <= {"filename", "mime_type", "id"}:
        raise InvalidValue("expected a string in either text or base64, and any of filename, mime_type, id")

    [content] = given
    if is_base64:
        content = b64decode("".join(content.split()), validate=True)
    return metadata(double.provide_file(content, **fields))


def _files(double: Double, request: HttpRequest) -> object:
    """Content can be large, so only a file that is asked for by its id comes with it."""
    id = dict(parse_qsl(request.query)).get("id")
    files = {file.id: file for file in double.files()}
    if id is None:
        return [_file(file) for file in files.values()]
    if id not in files:
        raise InvalidValue(f"there is no file with the id {id[:100]!r}")

    file = files[id]
    content = None
    if file.content is not None:
        content = b64encode(file.content).decode()
    return _file(file) | {"base64": content}


def _file(file: File) -> Json:
    return metadata(file) | {"deleted": file.deleted}


_ROUTES: dict[str, tuple[str, Callable[[Double, HttpRequest], object]]] = {
    "/health": ("GET", _health),
    "/requests": ("GET", _requests),
    "/findings": ("GET", _findings),
    "/replies": ("POST", _replies),
    "/queue": ("GET", _queue),
    "/unqueue": ("POST", _unqueue),
    "/expect": ("POST", _expect),
    "/verify": ("POST", _verify),
    "/reset": ("POST", _reset),
    "/clock": ("POST", _clock),
    "/batch": ("POST", _batch),
    "/file": ("POST", _provide_file),
    "/files": ("GET", _files),
}


def handle(double: Double, request: HttpRequest) -> Response:
    route = request.path.removeprefix(PREFIX)
    if route not in _ROUTES:
        names = ", ".join(name.removeprefix("/") for name in _ROUTES)
        return error(404, f"no such control route; there are {names}")
    method, function = _ROUTES[route]
    if request.method != method:
        return error(405, f"use {method} for this route")
    with double.settings.secrets.in_force():
        try:
            return json_response(200, function(double, request), PRIVATE)
        except ValueError as problem:
            return error(400, str(problem))
