"""Running every rule over a recording, offline."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from ..api.catalog.models import ModelTable
from ..api.http import BATCHES
from ..api.values import as_dict, as_list
from ..cassette.exchange import STORED_HEADER, Exchange, requests_of
from ..checks.findings import Finding
from ..checks.journal import Record
from ..checks.policy import Policy
from ..checks.table import RULES
from .double import Double
from .exchanges import names_claude, why_another_format
from .settings import Settings
from .stored import judge_converted


class Audited(NamedTuple):
    """What the rules make of one exchange."""

    exchange: Exchange
    record: Record
    predicted_status: int | None  # None where no rule can say
    findings: list[Finding]

    @property
    def is_judged(self) -> bool:
        """Whether the rules were run on it, or on the entries of the batch that it made."""
        if _makes_a_batch(self.exchange):
            return self.exchange.status == 200 and bool(as_list(as_dict(self.exchange.request).get("requests")))
        return self.predicted_status is not None

    def why_not_judged(self) -> str | None:
        """None unless it asked Claude something that the rules could not see. Models and files have no rules."""
        exchange = self.exchange
        if self.is_judged:
            return None

        if exchange.is_question or _makes_a_batch(exchange):
            if exchange.status >= 400:  # the API may have been unable to read it too
                return None
            if "thread" in as_dict(exchange.request):
                return "it continues a thread whose start is not in the file"
            return "the API accepted it, but its request body was stripped or cannot be read"

        model = as_dict(exchange.request).get("model")
        if model and not names_claude(model):  # a cloud serves other makers' models on the same host
            return None
        return why_another_format(exchange.method, exchange.route)


def audit(exchanges: Iterable[Exchange], policy: Policy, models: ModelTable) -> Iterator[Audited]:
    double = Double(Settings(policy=policy, models=models, recorded=True))
    with_next = pairwise(chain(requests_of(exchanges, models), [(Exchange(), None)]))
    for (exchange, request), (_, following) in with_next:
        record, is_judged = double.observe_recorded(exchange, request)
        if request and STORED_HEADER in request.headers and policy.mode != "off":
            is_repeated = following and request.history in following.history.backwards()
            if not is_repeated:
                record = record._replace(findings=tuple(judge_converted(request, policy, record.number)))
        status = _predicted_status(record) if is_judged else None
        yield Audited(exchange, record, status, list(record.findings))


def _makes_a_batch(exchange: Exchange) -> bool:
    return exchange.method == "POST" and exchange.route == BATCHES


def _predicted_status(record: Record) -> int:
    for finding in record.findings:
        if finding.verdict == "rejected":
            return RULES[finding.rule].status
    return 200
