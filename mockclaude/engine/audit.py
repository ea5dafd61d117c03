"""Running every rule over a recording, offline."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..api.models import ModelTable
from ..cassette.exchange import Exchange, requests_of
from ..checks.findings import Finding
from ..checks.policy import Policy
from ..checks.table import RULES
from ..common.http import HttpRequest
from ..core.pipeline import Pipeline
from ..core.settings import Settings
from ..journal.records import Record
from ..platforms.anthropic import ANTHROPIC
from ..platforms.platform import Operation


class Audited(NamedTuple):
    exchange: Exchange
    record: Record
    predicted_status: int | None  # None where no rule can say
    findings: list[Finding]


def audit(exchanges: Iterable[Exchange], policy: Policy, models: ModelTable) -> Iterator[Audited]:
    pipeline = Pipeline(Settings(policy, models), recorded=True)
    for exchange, request in requests_of(exchanges, models):
        sent = HttpRequest(exchange.method, exchange.route, "", exchange.request_headers, b"")
        call = pipeline.open(exchange.operation or Operation(ANTHROPIC, sent, sent.path, sent.headers, None), request)
        call = pipeline.observe(call) if request else call
        pipeline.learn(call, exchange)
        findings = list(call.entry.record.findings)
        status = next((RULES[finding.rule].status for finding in findings if finding.verdict == "rejected"), 200)
        yield Audited(
            exchange, call.entry.record, status if request and not pipeline.unreadable(call) else None, findings
        )
