"""How the rules and the token estimate do on the corpus: `python -m tests.corpus.measure [--findings]`."""

import statistics
import sys
from collections import Counter, defaultdict
from functools import cache
from operator import mul

from mockclaude.api.endpoints import MESSAGES
from mockclaude.api.models import ModelTable
from mockclaude.checks.policy import Policy
from mockclaude.conversation import tokens
from mockclaude.engine.audit import audit
from tests.corpus import reading

# What a weight falls back to where a family has few requests that tell.
PRIOR = tokens.Terms(4, 1.0, 4, 45, 30, 450, 0, 0.28, 150)
PRIOR_PULL = 0.3


@cache
def audited():
    return [
        (cassette, each)
        for cassette in reading.cassettes()
        if cassette.usable
        for each in audit(cassette.exchanges, Policy(), ModelTable())
        if each.exchange.route == MESSAGES
    ]


def with_status(status):
    return [(cassette, each) for cassette, each in audited() if each.exchange.status == status]


def api_words(each):
    return each.exchange.response["error"]["message"].replace("valid list", "valid array")


def false_rejections():
    return [(cassette, each) for cassette, each in with_status(200) if each.predicted_status != 200]


def refusals():
    """The recorded 400s: those refused, those of them in the same words, and those accepted."""
    recorded = [each for _, each in with_status(400)]
    refused = [each for each in recorded if each.predicted_status == 400]
    same = [each for each in refused if each.findings[0].summary == api_words(each)]
    return refused, same, [each for each in recorded if each.predicted_status != 400]


def token_samples():
    """(project, family, terms, unscaled tokens, true count, whether the request alone decides it), once a request."""
    seen = {}
    for cassette, each in with_status(200):
        request, usage = each.record.request, each.record.usage
        names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        if actual := sum(usage.get(name) or 0 for name in names):
            terms, fixed = tokens.terms(request)
            plain = not (fixed or request.tools.built_in or request.fields.get("mcp_servers"))
            family = tokens.family(request.model.generation)
            seen[request.model.id, terms, fixed] = (cassette.project, family, terms, fixed, actual, plain)
    return list(seen.values())


def solve(matrix):
    for column, row in enumerate(matrix):
        row[:] = [value / row[column] for value in row]
        for other in matrix:
            if other is not row:
                other[:] = [value - other[column] * pivot for value, pivot in zip(other, row, strict=True)]
    return [row[-1] for row in matrix]


def fit(samples):
    """Relative error, by reweighted least squares that discounts outliers."""
    rows = [[term / actual for term in terms] for _, _, terms, _, actual, plain in samples if plain]
    scales = [abs(weight) or 100 for weight in PRIOR]
    weights, size = list(PRIOR), len(PRIOR)
    for _ in range(12):
        matrix = [[0.0] * (size + 1) for _ in range(size)]
        for i, scale in enumerate(scales):
            matrix[i][i], matrix[i][size] = PRIOR_PULL / scale**2, PRIOR_PULL * PRIOR[i] / scale**2
        for row in rows:
            trust = 1 / (0.05 + (sum(map(mul, row, weights)) - 1) ** 2 / 0.05)
            for i, value in enumerate(row):
                if value:
                    matrix[i] = [old + trust * value * new for old, new in zip(matrix[i], [*row, 1], strict=True)]
        weights = solve(matrix)
    return tokens.Terms(*(round(weight, 3) if abs(weight) < 2 else round(weight) for weight in weights))


def by_family():
    groups = defaultdict(list)
    for sample in token_samples():
        groups[sample[1]].append(sample)
    return dict(sorted(groups.items()))


def held_out_errors():
    """(relative error, whether plain) for each request, from a fit that left its project out."""
    errors = []
    for samples in by_family().values():
        for project in {sample[0] for sample in samples}:
            weights = fit([sample for sample in samples if sample[0] != project])
            errors += [
                (abs(fixed + sum(map(mul, terms, weights)) - actual) / actual, plain)
                for source, _, terms, fixed, actual, plain in samples
                if source == project
            ]
    return errors


def main():
    if not reading.folder():
        sys.exit(f"Set {reading.VARIABLE} to the corpus folder.")
    print(f"accepted requests: {len(with_status(200))}; predicted as rejected: {len(false_rejections())}")
    for cassette, each in false_rejections():
        print(f"  {cassette.path}: {each.findings[0].rule}: {each.findings[0].message}")
    refused, same, accepted = refusals()
    print(f"recorded 400s: {len(with_status(400))}; refused: {len(refused)}; in the same words: {len(same)}")
    for each in (each for each in refused if each not in same):
        print(f"  other words: {api_words(each)} | {each.findings[0].summary}")
    for words, count in Counter(api_words(each)[:110] for each in accepted).items():
        print(f"  not refused, {count}: {words}")

    errors = held_out_errors()
    for name, values in {
        "all": [e for e, _ in errors],
        "text and custom tools": [e for e, plain in errors if plain],
    }.items():
        deciles = statistics.quantiles(values, n=10)
        print(f"input_tokens, {name} ({len(values)}): median error {deciles[4]:.1%}, 90th percentile {deciles[8]:.1%}")
    print("weights fitted on every project:")
    for family, samples in by_family().items():
        print(f"    {family}: Terms{tuple(fit(samples))},")

    found = [(cassette, finding) for cassette, each in with_status(200) for finding in each.findings]
    print("findings in accepted requests:")
    for rule, count in Counter(finding.rule for _, finding in found).most_common():
        projects = {cassette.project for cassette, finding in found if finding.rule == rule}
        print(f"  {count:5} {rule}, in {len(projects)} projects")
    for cassette, finding in found if "--findings" in sys.argv else ():
        if finding.verdict != "notice":
            print(f"\n{cassette.project} {cassette.path} #{finding.request} [{finding.rule}]\n{finding.message}")


if __name__ == "__main__":
    main()
