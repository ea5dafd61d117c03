"""From HTTP to exchanges: a call that the double saw, or the traffic in another recorder's file.

The platforms know the wire formats, and the cassette knows only exchanges. This is where the two meet.
"""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ..api.conversation.history import History
from ..api.conversation.parsing import BodyParser
from ..api.documents import check_depth
from ..api.exceptions import InvalidValue
from ..api.http import API_URL, COUNT_TOKENS, MESSAGES, HttpRequest, UpstreamResponse
from ..api.results import Result
from ..api.secrets.credentials import CONVERSATION
from ..api.secrets.hiding import Secrets
from ..api.values import Json, as_dict, as_str, map_strings, read_json, to_binary, to_text
from ..cassette.exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed
from ..cassette.readers.interaction import Interaction, Payload, Unpacker, Unreadable
from ..platforms import decode
from ..platforms.anthropic import ANTHROPIC
from ..platforms.platform import Operation

_API_HOST = urlsplit(API_URL).hostname
# Behind a gateway, a route comes after a path of the gateway's own.
_OTHER_ROUTE = re.compile(r"/v1/(messages/batches|files|models)(/.*)?$")
# Where a model is asked in another format than the Messages API's: OpenAI's, Databricks's, or the API's legacy one.
_OTHER_FORMAT = re.compile(r"/(completions|responses|invocations|complete)/?$")
_CLAUDE = re.compile(r"claude|^~?anthropic[/.]", re.IGNORECASE)
_AUTHORITY = re.compile(r"(?<=://)[^/?#]*")
# What a recorder's filter leaves of a region or an account in a host's name. An IPv6 address has colons.
_SCRUBBED = re.compile(r"<[^<>]*>|%3[Cc][\w-]*%3[Ee]|\[[^\[\]:]*\]|\$?\{\{?[^{}]*\}\}?")
_FIRST_EVENT = re.compile(r"^data: ?(.*)", re.MULTILINE)


def exchange_of(operation: Operation, result: Result) -> Exchange:
    """In the Messages API's own form whichever platform it came from, and without the name of a cloud's account."""
    exchange = Exchange(
        method=operation.sent.method,
        path=operation.target,
        request_headers=allowed(operation.headers, REQUEST_HEADERS),
        request=operation.json,
        request_digest=operation.digest,
        status=result.status,
        response_headers=allowed(result.headers, RESPONSE_HEADERS),
        events=result.events,
        dropped=result.delivery.fault == "drop",
    )
    if isinstance(result.body, bytes):
        exchange.text = to_text(result.body)
    elif result.events is None:
        exchange.response = result.body
    if operation.model_id:
        exchange.sent_to_cloud = operation.sent
    _hide_account(exchange, operation)
    return exchange


def _hide_account(exchange: Exchange, operation: Operation) -> None:
    """Parameters and errors may name it. The conversation is the app's own, and stays as it is."""
    hide = partial(map_strings, change=partial(operation.platform.without_account, operation))
    if exchange.request and operation.model_id:
        exchange.request = dict(exchange.request)
        for name, value in exchange.request.items():
            if name not in CONVERSATION:
                exchange.request[name] = hide(value)
    if exchange.status >= 400:
        exchange.response = hide(exchange.response)
        exchange.text = hide(exchange.text)
    if exchange.events:
        exchange.events = [hide(each) if each.get("type") == "error" else each for each in exchange.events]


def cloud_operation(exchange: Exchange) -> Operation | None:
    """The request in its cloud's own format, if the exchange still has that."""
    if exchange.sent_to_cloud is None:
        return None
    return _decoded(exchange.sent_to_cloud)


def _decoded(http: HttpRequest) -> Operation:
    return decode(http, BodyParser(History()))


# Another recorder's traffic


class Traffic(NamedTuple):
    """What a recording holds of calls to Claude."""

    exchanges: list[Exchange]
    left_out: list[str]  # for each call that cannot be an exchange: which it is, and why


def claude_traffic(interactions: Iterable[Interaction]) -> Traffic:
    """Raises InvalidValue, naming the place and the cause."""
    traffic = Traffic([], [])
    unpacker = Unpacker()
    glancer = Unpacker()  # with a limit of its own, so that other hosts' traffic never stops a replay
    for number, interaction in enumerate(interactions, 1):
        place = interaction.place or f"interaction {number}"
        interaction = interaction._replace(url=_with_a_plain_host(interaction.url))
        try:
            exchange = _read(interaction, unpacker)
        except (ValueError, TypeError) as error:
            raise InvalidValue(f"{place}: {error}") from None

        if exchange is None:
            reason = _why_left_out(interaction, glancer)
        elif interaction.status is None:
            reason = "it got no response, or none was saved"
        else:
            traffic.exchanges.append(exchange)
            continue
        if reason:
            traffic.left_out.append(f"{place}: {reason}")
    return traffic


def _with_a_plain_host(url: str) -> str:
    return _AUTHORITY.sub(lambda authority: _SCRUBBED.sub("scrubbed", authority[0]), url, count=1)


def _read(interaction: Interaction, unpacker: Unpacker) -> Exchange | None:
    """None for what is not traffic with the API, on any of its platforms."""
    url = urlsplit(interaction.url)
    if interaction.method in ("OPTIONS", "CONNECT"):  # a browser's preflight, or a proxy's tunnel
        return None
    if url.hostname == _API_HOST and url.path.startswith("/api/"):  # Claude Code's sign-in and telemetry
        return None

    status = interaction.status or 0
    headers = interaction.request.headers
    base_url = f"{url.scheme}://{url.hostname}"
    http = HttpRequest(interaction.method, unquote(url.path), url.query, headers, b"", base_url=base_url)

    question_route = _question_route(url.path)
    route = question_route or _other_route(url.path, headers)
    is_cloud = _is_for_a_cloud(http, question_route)
    is_known_host = is_cloud or url.hostname == _API_HOST
    if not (is_known_host or route):
        return None

    # A gateway or a local server is known by its header, or else by what it is sent and what it answers.
    speaks_the_api = is_known_host or "anthropic-version" in headers
    body: Any = None
    try:
        http = http._replace(body=unpacker.body_of(interaction.request, is_text=False))
        body = read_json(to_text(http.body))
        is_text = question_route is not None and status == 200
        answer = unpacker.body_of(interaction.response, is_text=is_text)
    except Unreadable:
        if speaks_the_api or {"model", "messages"} <= as_dict(body).keys():
            raise
        return None
    if status >= 400:
        answer = _without_credentials(answer, interaction)

    if is_cloud:
        operation = _decoded(http)
    else:  # the standard parser's reading, which keeps what the API's would refuse
        operation = Operation(ANTHROPIC, http, route or url.path, headers, body if isinstance(body, dict) else None)
    response = UpstreamResponse(status, interaction.response.headers, answer)
    exchange = exchange_of(operation, operation.platform.read(operation, response))
    check_depth([exchange.request, exchange.response, exchange.events])
    if speaks_the_api or exchange.message:
        return exchange
    return None


def _question_route(path: str) -> str | None:
    for route in (MESSAGES, COUNT_TOKENS):
        if path.endswith(route):
            return route
    return None


def _other_route(path: str, headers: dict[str, str]) -> str | None:
    """Other services have routes of these names too, so only the header tells."""
    match = _OTHER_ROUTE.search(path)
    if match and "anthropic-version" in headers:
        return match[0]
    return None


def _is_for_a_cloud(http: HttpRequest, question_route: str | None) -> bool:
    platform = _decoded(http).platform
    if platform is ANTHROPIC:
        return False
    # A gateway's path may start as Foundry's does.
    return question_route is None or platform.claims(http.host, http.path)


def _without_credentials(error: bytes, interaction: Interaction) -> bytes:
    """An error may quote the request's headers, which are not kept beyond this point."""
    secrets = Secrets()
    secrets.note(interaction.request.headers, urlsplit(interaction.url).query)
    secrets.note_url(interaction.url)
    return to_binary(secrets.hide(to_text(error), doubtful=True))


# Calls to Claude that no rule can judge


def names_claude(model: object) -> bool:
    return bool(_CLAUDE.search(as_str(model)))


def why_another_format(method: str, path: str) -> str | None:
    """Why the rules do not apply, if this is a way to ask a model without the Messages API."""
    match = _OTHER_FORMAT.search(path)
    if method != "POST" or match is None:
        return None
    if match[1] == "complete":
        return "it calls Claude through the legacy Text Completions API, and the rules are for the Messages API"
    return "it calls Claude through an OpenAI-style route, and the rules are for the Messages API"


def _why_left_out(interaction: Interaction, unpacker: Unpacker) -> str | None:
    """For an interaction that gave no exchange. None if it is no call to Claude."""
    path = urlsplit(interaction.url).path
    reason = why_another_format(interaction.method, path)
    if path.endswith(MESSAGES) and interaction.method == "POST" and interaction.status == 200:
        reason = "it calls Claude through a gateway, but its response was stripped or is not a message"
    if reason is None:
        return None

    # A router may choose the model itself, and a deployment may have it only in its path.
    request = _glance(interaction.request, unpacker)
    response = _glance(interaction.response, unpacker)
    models = [request.get("model"), response.get("model"), as_dict(response.get("response")).get("model")]
    if not any(models):
        models = [path]
    if any(map(names_claude, models)):
        return reason
    return None


def _glance(payload: Payload, unpacker: Unpacker) -> Json:
    """A body's JSON, or that of its first event. Empty if it cannot be read, since it may be any service's."""
    try:
        text = to_text(unpacker.body_of(payload, is_text=False))
    except (ValueError, TypeError):
        return {}
    event = _FIRST_EVENT.search(text)
    if event:
        text = event[1]
    return as_dict(read_json(text))
