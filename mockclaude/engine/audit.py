"""Running every rule over a recording, offline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..api.endpoints import BATCHES
from ..api.models import ModelTable
from ..api.result import Result
from ..cassette.exchange import Exchange, requests_of
from ..checks.findings import Finding
from ..checks.policy import Policy
from ..checks.table import RULES
from ..common.http import HttpRequest
from ..common.values import as_dict
from ..core.batch_entries import FollowedBatches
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
    batches = FollowedBatches(pipeline)
    for exchange, request in requests_of(exchanges, models):
        sent = HttpRequest(exchange.method, exchange.route, "", exchange.request_headers, b"")
        body = as_dict(exchange.request) if (sent.method, sent.path) == ("POST", BATCHES) else None
        call = pipeline.open(exchange.operation or Operation(ANTHROPIC, sent, sent.path, sent.headers, body), request)
        call = pipeline.observe(call) if request else call
        pipeline.learn(call, exchange)
        record = call.entry.record
        if entries := batches.follow(call, record.result or Result()):
            # A request's number is its exchange's, so a batch's entries have none of their own.
            found = (replace(each, request=record.number) for inner in entries for each in inner.entry.record.findings)
            record, pipeline.journal.count = record._replace(findings=tuple(found)), record.number
        findings = list(record.findings)
        status = next((RULES[finding.rule].status for finding in findings if finding.verdict == "rejected"), 200)
        yield Audited(exchange, record, status if request and not pipeline.unreadable(call) else None, findings)
