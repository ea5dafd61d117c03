"""Where the time of a request goes, by sampling its stack, and how fast the double would be with no checks."""

import itertools
import signal
import statistics
from collections import Counter
from functools import partial
from unittest.mock import patch

from mockclaude.double.state import State
from tests.tools.benchmarks import everyday, servers, traffic

# A sample counts for the innermost of these that is on the stack.
STAGES = {
    "Catching the request": ["_Switch.handle_request", "switching.<locals>._transport_for_url"],
    "Parsing the body": ["decode"],
    "Hashing and sizing its new messages": ["History.extend"],
    "The journal, the secrets and the route": ["Double.handle", "Journal.amend"],
    "The rules": ["apply_rules"],
    "The echo check and the checkpoints": ["State.check"],
    "Choosing the reply": ["Responder.answer"],
    "Fitting it to the request": ["Composer.draft"],
    "Signing it, and counting tokens": ["Composer.finish"],
    "Filing it in the ledger": ["State.commit"],
    "Encoding the response": ["State.close", "_in_one_piece"],
}
STAGE_OF = {function: stage for stage, functions in STAGES.items() for function in functions}
INTERVAL = 0.0007  # seconds


class Sampler:
    """Samples only the work that it is given. The timer runs throughout, so that no part of a request is favoured."""

    def __init__(self):
        self.samples, self.is_on = Counter(), False
        self.seconds = self.requests = 0
        signal.signal(signal.SIGALRM, self.sample)
        signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)

    def sample(self, number, frame):
        if not self.is_on:
            return
        while frame and frame.f_code.co_qualname not in STAGE_OF:
            frame = frame.f_back
        self.samples[frame and STAGE_OF[frame.f_code.co_qualname]] += 1

    def run(self, work, requests):
        self.is_on = True
        self.seconds += everyday.seconds(work)
        self.is_on = False
        self.requests += requests

    def microseconds(self):
        """Of each stage, for one request."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        each = self.seconds / self.requests / self.samples.total() * 1e6
        return {stage: self.samples[stage] * each for stage in STAGES}


def after_the_first_turn(script, rounds):
    client = everyday.client_on(None)
    work = [everyday.conversations(script, 1, everyday.client_on, {})[0] for _ in range(rounds)]
    sampler = Sampler()
    for first, *later in work:
        with traffic.scripted(script):
            everyday.send(client, [first])
            sampler.run(partial(everyday.send, client, later), len(later))
    return sampler.microseconds()


def in_a_server(count):
    work = servers.with_no_socket(range(count))
    sampler = Sampler()
    sampler.run(work, count)
    return sampler.microseconds()


def ratios(loop):
    """To canned bytes: of turns 2 to 4, and of 100 turns."""
    work = list(itertools.islice(everyday.pairs(loop), 10))
    times = [list(map(everyday.seconds, both)) for both in work]
    return everyday.later_turns(300)[1], statistics.median(ours / canned for canned, ours in times)


def main():
    loop = traffic.tool_loop(100)[0]
    columns = after_the_first_turn(everyday.TEST, 1500), after_the_first_turn(loop, 30), in_a_server(20_000)
    print("| microseconds a request | turns 2 to 4 | 100 turns | in the server |\n|---|---|---|---|")
    for stage in STAGES:
        print(f"| {stage} | {' | '.join(f'{column[stage]:.0f}' for column in columns)} |")
    print(f"| All | {' | '.join(f'{sum(column.values()):.0f}' for column in columns)} |")

    checked, unchecked = [], []
    for _ in range(3):
        checked.append(ratios(loop))
        with patch.object(State, "check", lambda state, call: call):
            unchecked.append(ratios(loop))
    print("\n| against canned bytes | turns 2 to 4 | 100 turns |\n|---|---|---|")
    for name, rows in {"Every check": checked, "No rule and no echo check": unchecked}.items():
        print(f"| {name} | {' | '.join(f'{statistics.median(column):.2f}' for column in zip(*rows, strict=True))} |")


if __name__ == "__main__":
    main()
