"""Sends each rule's case and its near miss to an upstream, and prints where its answers differ from ours.

The key is read from ANTHROPIC_API_KEY. Nothing is sent until you agree, and the live API bills what it accepts.
"""

import argparse
import json
import os
import sys
from contextlib import suppress
from typing import NamedTuple

import httpx

from mockclaude import MockClaude
from mockclaude.api.http import COUNT_TOKENS, MESSAGES
from mockclaude.api.values import as_dict, as_int, read_json
from mockclaude.checks.table import RULES
from tests.checks.test_rules import CASES
from tests.support import post

KEY_VARIABLE = "ANTHROPIC_API_KEY"
MOST_BYTES = 100_000  # a near miss of the context window would cost dollars
SENT_HEADERS = ("anthropic-version", "anthropic-beta", "x-api-key", "content-encoding")


class Answer(NamedTuple):
    status: int
    words: str

    @classmethod
    def of(cls, response):
        error = as_dict(as_dict(read_json(response.text)).get("error"))
        return cls(response.status_code, "" if response.is_success else str(error.get("message", response.text)))


class Request(NamedTuple):
    path: str
    headers: dict
    content: bytes

    @property
    def fields(self):
        with suppress(ValueError, RecursionError):
            return as_dict(json.loads(self.content))
        return {}

    def with_max_tokens(self, count):
        return self._replace(content=json.dumps({**self.fields, "max_tokens": count}).encode())

    def our_answer(self):
        with httpx.Client(transport=like_the_api().transport(), base_url="http://double") as client:
            return Answer.of(client.post(self.path, headers=self.headers, content=self.content))


def like_the_api(**options):
    return MockClaude(auto=True, check="api", strict_models=True, **options)


def request_of(case):
    """None for a case that cannot be sent alone: a conversation, another route or platform, or a large body."""
    claude, sent = MockClaude(auto=True), []
    transport = claude.transport()

    def note(request):
        sent.append(request)
        return transport.handle_request(request)

    claude.transport = lambda: httpx.MockTransport(note)
    case(claude) if callable(case) else post(claude, **case)
    if len(sent) != 1 or len(claude.requests) != 1:
        return None
    [request] = sent
    is_message = (request.method, request.url.host) == ("POST", "double") and request.url.path in (
        MESSAGES,
        COUNT_TOKENS,
    )
    headers = {name: request.headers[name] for name in SENT_HEADERS if name in request.headers}
    small = len(request.content) <= MOST_BYTES
    return Request(request.url.raw_path.decode(), headers, request.content) if is_message and small else None


def with_smallest_reply(request):
    """The least `max_tokens` that leaves our answer as it is."""
    fields, answer = request.fields, request.our_answer()
    budget = as_int(as_dict(fields.get("thinking")).get("budget_tokens")) or 0
    sizes = [size for size in (1, budget + 1) if size < (as_int(fields.get("max_tokens")) or 0)]
    return next((each for each in map(request.with_max_tokens, sizes) if each.our_answer() == answer), request)


def plan(rules):
    """The requests by their labels, and the rules that are left out."""
    requests, left_out = {}, []
    for rule in rules:
        comparable = rule in CASES and RULES[rule].verdict in ("rejected", "notice")
        pair = list(map(request_of, CASES[rule])) if comparable else [None]
        if None in pair:
            left_out.append(rule)
            continue
        sizes = {as_int(each.fields.get("max_tokens")) for each in pair} - {None}
        if len(sizes) == 1:  # two sizes are what the rule is about
            pair = map(with_smallest_reply, pair)
        requests.update(zip((f"{rule}, its case", f"{rule}, its near miss"), pair, strict=True))
    return requests, left_out


def agreed(question):
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def compare(requests, client, key):
    """Prints each difference as it is found, and returns how many there were."""
    differences = 0
    for label, request in requests.items():
        headers = {name: key if name == "x-api-key" else value for name, value in request.headers.items()}
        ours = request.our_answer()
        theirs = Answer.of(client.post(request.path, headers=headers, content=request.content))
        if theirs.status == 401 and ours.status != 401:
            sys.exit(f"The upstream refused the key in {KEY_VARIABLE}.")
        if theirs != ours:
            differences += 1
            print(f"\n{label}")
            for name, (status, words) in {"ours": ours, "theirs": theirs}.items():
                print(f"  {name:6} {status} {words.replace(key, '[key]')!r:.600}", flush=True)
    return differences


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m tests.tools.conformance", description=__doc__)
    parser.add_argument("upstream", help="the base URL to compare with")
    parser.add_argument("rules", nargs="*", help="rule ids; all by default")
    options = parser.parse_args(arguments)
    if unknown := set(options.rules) - RULES.keys():
        parser.error(f"there is no rule {min(unknown)!r}")
    if not options.upstream.startswith(("http://", "https://")):
        parser.error("the upstream must be an http or https URL")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        parser.error(f"set {KEY_VARIABLE} to a key")

    requests, left_out = plan(options.rules or RULES)
    if left_out:
        print(f"Left out, as no single small request to the Messages API shows them: {', '.join(left_out)}\n")
    tokens = sum(max(0, as_int(each.fields.get("max_tokens")) or 0) for each in requests.values())
    if not agreed(f"Send {len(requests)} requests to {options.upstream}, for at most {tokens:,} output tokens?"):
        sys.exit("Nothing was sent.")
    try:
        with httpx.Client(
            base_url=options.upstream, headers={"content-type": "application/json"}, timeout=120
        ) as client:
            differences = compare(requests, client, key)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        sys.exit(f"The upstream could not be reached: {error!r}")
    print(f"\n{differences} of {len(requests)} answers differ.")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
