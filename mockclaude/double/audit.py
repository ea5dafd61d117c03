"""Running every rule over a recording, offline."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..api.models import ModelTable
from ..cassette.exchange import Exchange, requests_of
from ..checks.findings import Finding
from ..checks.journal import Record
from ..checks.policy import Policy
from ..checks.table import RULES
from .double import Double
from .settings import Settings


class Audited(NamedTuple):
    """What the rules make of one exchange."""

    exchange: Exchange
    record: Record
    predicted_status: int | None  # None where no rule can say
    findings: list[Finding]


def audit(exchanges: Iterable[Exchange], policy: Policy, models: ModelTable) -> Iterator[Audited]:
    double = Double(Settings(policy=policy, models=models, recorded=True))
    for exchange, request in requests_of(exchanges, models):
        record, is_judged = double.observe_recorded(exchange, request)
        status = _predicted_status(record) if is_judged else None
        yield Audited(exchange, record, status, list(record.findings))


def _predicted_status(record: Record) -> int:
    for finding in record.findings:
        if finding.verdict == "rejected":
            return RULES[finding.rule].status
    return 200
