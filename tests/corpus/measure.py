"""How the rules do on the corpus: `python -m tests.corpus.measure [--findings]`."""

import sys
from collections import Counter
from functools import cache

from mockclaude.api.catalog.models import ModelTable
from mockclaude.api.http import MESSAGES
from mockclaude.api.secrets.hiding import Secrets
from mockclaude.checks.policy import Policy
from mockclaude.double.audit import audit
from tests.corpus import reading


@cache
def audited():
    # Text outside a double is searched for the secrets of every living one, so thousands would slow all later tests.
    none = Secrets()
    return [
        (cassette, each._replace(record=each.record._replace(secrets=none)))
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
