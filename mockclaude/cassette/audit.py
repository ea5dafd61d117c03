"""Running every rule over a recording, offline."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..api.blocks import token_of
from ..api.models import ModelTable
from ..api.threads import continued_id
from ..api.values import Json, as_dict, as_str, digest, to_bytes
from ..checks.context import Context
from ..checks.findings import Finding
from ..checks.ledger import Issued, Ledger
from ..checks.review import Policy, review, to_findings
from ..checks.sealing import seal_reply
from ..checks.table import RULES
from ..replies.received import ReceivedRequest
from .exchange import Exchange, requests_of


class Audited(NamedTuple):
    exchange: Exchange
    received: ReceivedRequest | None  # None for other routes
    predicted_status: int | None  # None where no rule can say
    findings: list[Finding]


def remember_recorded(context: Context, message: Json) -> list[Issued]:
    """Enters a reply that the API made, with its real signatures bound to this request."""
    content = message["content"]
    tokens = "".join(token_of(block) for block in content)
    seals = seal_reply(context, content, digest(to_bytes(tokens)))
    by_token = {token_of(content[index]): seal for index, seal in seals.items() if token_of(content[index])}
    return context.ledger.remember(context.request, content, by_token, as_str(message.get("stop_reason")) or None, None)


def audit(exchanges: Iterable[Exchange], policy: Policy, models: ModelTable) -> Iterator[Audited]:
    ledger = Ledger()
    for number, (exchange, request, thread) in enumerate(requests_of(exchanges, models), 1):
        if request is None:
            yield Audited(exchange, None, None, [])
            continue
        context = Context(request, ledger, thread)
        # A thread that began before the recording did cannot be rebuilt.
        known = thread is not None or continued_id(request.fields) is None
        findings = to_findings(review(context, policy), number) if known else []
        received = ReceivedRequest(number, exchange.method, exchange.route, request)
        received.status, received.findings = exchange.status, findings
        received.response = exchange.message or as_dict(exchange.response) or None
        if exchange.message:
            remember_recorded(context, exchange.message)
        rejected = findings and findings[0].verdict == "rejected"
        yield Audited(
            exchange, received, RULES[findings[0].rule].status if rejected else 200 if known else None, findings
        )
