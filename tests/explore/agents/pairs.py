"""A pair of agents, and the happy conversations that their authors would have tested."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from mockclaude import thinking, tool_use, web_search


@dataclass(frozen=True)
class Pair:
    name: str
    bug: str
    source: str  # the report's URL, or "no report: " and the kind of bug
    faulty: Callable  # makes a fresh chat, and returns its `send(text)`, sync or async
    correct: Callable
    tools: tuple  # the names of those that may be called
    script: Callable  # queues the happy path's replies on a MockClaude
    questions: tuple
    check: Callable  # asserts the happy outcome of the list of answers


@dataclass(frozen=True)
class Story:
    """What the user asks, the blocks of each reply, and the answers that the user should get."""

    questions: tuple
    replies: tuple
    answers: tuple
    tools: tuple = ()

    def script(self, claude):
        for blocks in self.replies:
            claude.reply(*blocks)

    def check(self, answers):
        assert list(answers) == list(self.answers)


LOOK_UP = tool_use("look_up_order", {"order": "A17"})
REFUND = tool_use("refund", {"order": "A17", "amount": 25})
SHIPPED = "Order A17 left our warehouse on Monday, and should reach you by Friday."
REFUNDED = "I have refunded 25 euros for order A17. It takes three days to show on your card."
RETURNS = "You can return anything within thirty days, as long as it is unused."
POSTAGE = "Returns are free of charge, and we send you the label by e-mail."
ASKED = ("Where is order A17?", "That is too late. Please refund it.")
SHOP = ("look_up_order", "refund", "opening_hours")

REFUNDING = Story(ASKED, ([LOOK_UP], [SHIPPED], ["One moment.", REFUND], [REFUNDED]), (SHIPPED, REFUNDED), SHOP)
REASONING = Story(
    ASKED,
    ([thinking("I need the order."), LOOK_UP], [SHIPPED], [thinking("It can be refunded."), REFUND], [REFUNDED]),
    (SHIPPED, REFUNDED),
    SHOP,
)
TRACKING = Story(ASKED[:1], ([LOOK_UP], [SHIPPED]), (SHIPPED,), SHOP)
TALKING = Story(("Can I return a gift?", "Who pays the postage?"), ([RETURNS], [POSTAGE]), (RETURNS, POSTAGE))
SEARCHING = Story(TALKING.questions, ([web_search("returns policy"), RETURNS], [POSTAGE]), TALKING.answers)
TRIAGING = Story(("My parcel is late.",), (['{"team": "shipping", "urgent": false}'],), ("shipping",))


def pair(name, bug, source, story=REFUNDING):
    """Makes a `Pair` of a chat class, or of a function that returns `send`. Either takes `faulty`."""

    def decorate(agent):
        def start(faulty):
            return agent(faulty).send if inspect.isclass(agent) else agent(faulty)

        forms = partial(start, True), partial(start, False)
        return Pair(name, bug, source, *forms, story.tools, story.script, story.questions, story.check)

    return decorate


@contextmanager
def chatting(start):
    """A fresh chat's `send`, as a plain function. An async chat keeps one event loop for all of its turns."""
    send = start()
    if inspect.iscoroutinefunction(send):
        with asyncio.Runner() as runner:
            yield lambda text: runner.run(send(text))
    else:
        yield send
