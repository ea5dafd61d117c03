"""False alarms and missed damage, by kind: `python -m tests.checks.generated.measure [CONVERSATIONS [FIRST_SEED]]`."""

import sys
from collections import Counter
from typing import NamedTuple

from tests.checks.generated.apps import HABITS, App
from tests.checks.generated.damage import DAMAGE, MEASURED_APART
from tests.support import results_for, user


class Outcome(NamedTuple):
    seed: int
    habits: set
    false_alarms: list
    damage: str | None  # None where the last request shows no reply that could be damaged
    caught: bool


def alarms(findings):
    return [each for each in findings if each.verdict != "notice" or each.rule.startswith("echo-")]


def damaged(app, chat, kinds):
    """The chat's next request with one reply damaged, and with results that match what is left of it."""
    messages, random = app.visible(chat), app.random
    whole = [reply for owner, reply in app.replies if owner is chat]
    places = [index for index, message in enumerate(messages) if message["content"] in whole]
    for kind in random.sample(sorted(kinds), len(kinds)) if places else ():
        at = random.choice([places[-1], random.choice(places)])
        before = messages[at]["content"]
        after = kinds[kind](before, random.randrange(len(before)), app)
        if after != before:
            results = list({each["tool_use_id"]: each for each in results_for(after)}.values())
            answer = [user(*results)] if results else [user("Go on.")] if results_for(before) else []
            rest = messages[at + 1 + bool(results_for(before)) :]
            return kind, [*messages[:at], {"role": "assistant", "content": after}, *answer, *rest]
    return None, messages


def trial(seed, kinds=DAMAGE, hands_off=False):
    """One app: every request is correct but the last."""
    app = App(seed, hands_off)
    chat = app.run()
    app.ask(app.visible(chat), ["Done."])
    false_alarms = alarms(app.claude.findings)
    kind, messages = damaged(app, chat, kinds)
    app.ask(messages, ["Done."])
    caught = any(each.verdict in ("altered", "rejected") for each in app.claude.requests[-1].findings)
    return Outcome(seed, app.habits, false_alarms, kind, caught)


def share_caught(outcomes):
    tried = [each for each in outcomes if each.damage]
    return sum(each.caught for each in tried) / len(tried)


def print_table(title, groups):
    print(f"\n| {title} | damaged | caught |\n|---|---|---|")
    for name, group in groups.items():
        print(f"| {name} | {sum(bool(each.damage) for each in group):,} | {share_caught(group):.1%} |")


def measure(seeds, hands_off, fewest_caught):
    """Prints the tables for one kind of app. Returns whether its figures hold."""
    outcomes = [trial(seed, DAMAGE, hands_off) for seed in seeds]
    false = [each for each in outcomes if each.false_alarms]
    missed = [each for each in outcomes if each.damage and not each.caught]
    print(f"{len(seeds):,} conversations, {len(false)} with a false alarm; seeds {[x.seed for x in false[:20]]}")
    print(f"Missed: {dict(Counter(each.damage for each in missed))}; seeds {[each.seed for each in missed[:20]]}")

    by_damage = {kind: [each for each in outcomes if each.damage == kind] for kind in DAMAGE}
    by_damage["all of those"] = outcomes
    for kind, damage in MEASURED_APART.items():
        by_damage[kind] = [trial(seed, {kind: damage}, hands_off) for seed in seeds[: len(seeds) // 10]]
    print_table("damage", by_damage)
    if not hands_off:
        print_table("habit", {habit: [each for each in outcomes if habit in each.habits] for habit in HABITS})
    return not false and share_caught(outcomes) >= fewest_caught


def main(conversations=10_000, first=0):
    seeds = range(first, first + conversations)
    plain_holds = measure(seeds, hands_off=False, fewest_caught=0.99)
    print("\nWith hand-offs:")
    hand_offs_hold = measure(seeds[: conversations * 3 // 10], hands_off=True, fewest_caught=0.9)
    return not (plain_holds and hand_offs_hold)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
