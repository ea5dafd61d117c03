"""Where the time of a test goes, by sampling its stack."""

import itertools
import signal
from collections import Counter

from tests.tools.benchmarks import everyday, traffic

OUTSIDE = "The SDK and the test"
# A sample counts for the innermost of these that is on the stack.
STAGES = {
    "Building the double and its script": ["MockClaude.__init__", "MockClaude.reply"],
    "Patching, the environment and the report": ["MockClaude.__enter__", "MockClaude.__exit__"],
    "Reading requests": ["to_core", "Double.handle", "decide", "outgoing", "switching.<locals>._transport_for_url"],
    "The checks": ["State.check"],
    "Making, signing and remembering replies": ["Responder.answer"],
    "Encoding responses": ["State.close", "_in_one_piece", "_streamed"],
}
STAGE_OF = {function: stage for stage, functions in STAGES.items() for function in functions}


def shares(script, rounds):
    samples = Counter()

    def sample(number, frame):
        while frame and frame.f_code.co_qualname not in STAGE_OF:
            frame = frame.f_back
        samples[STAGE_OF[frame.f_code.co_qualname] if frame else OUTSIDE] += 1

    work = list(itertools.islice(everyday.pairs(script), rounds))
    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    for _, with_a_double in work:
        with_a_double()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return {stage: count / samples.total() for stage, count in samples.items()}


def main():
    columns = shares(everyday.TEST, 1000), shares(traffic.tool_loop(100)[0], 20)
    print("| share of the time | four calls | 100 turns |\n|---|---|---|")
    for stage in (OUTSIDE, *STAGES):
        print(f"| {stage} | {' | '.join(f'{column.get(stage, 0):.0%}' for column in columns)} |")


if __name__ == "__main__":
    main()
