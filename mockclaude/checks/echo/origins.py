"""Whether a reply that was given in one place may stand in another.

Correct apps move replies: a repair loop keeps only its last attempt, a window drops the messages in between, and a
summary or a translation stands in for what it was made from. In each, the reply's own request shows where it came from.
A reply whose request shows nothing of this conversation belongs to someone else.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from ...api.blocks import text_of
from ...api.conversation.history import History, with_nested
from ...api.values import as_dict
from .ledger import GivenReply, Ledger
from .likeness import quotes
from .places import holds, is_long, is_trimmed_from, last_exchange, last_message, question_of, user_messages

_MOST_ANCESTORS = 50


def asked_the_same(replies: Iterable[GivenReply], before: History) -> list[GivenReply]:
    """Those that answered the question that ends `before`, with or without context around it."""
    message, question = last_message(before), question_of(before)
    return [reply for reply in replies if reply.last_message == message or holds(reply.question, question)]


def is_at_home(reply: GivenReply, before: History) -> bool:
    """Whether it plainly answers `before`. This reads nothing else, so no later reply can change it."""
    if reply.before.user_side == before.user_side:
        return True
    exchange = last_exchange(before)
    if exchange and exchange == last_exchange(reply.before):
        return True
    if asked_the_same([reply], before):
        ours, theirs = _previous_turn(before), _previous_turn(reply.before)
        if not (ours.length and theirs.length) or ours.message.digest == theirs.message.digest:
            return True
    return is_trimmed_from(reply.before, before)


def belongs(reply: GivenReply, before: History, displaced: list[GivenReply], ledger: Ledger) -> bool:
    """Whether it comes from this conversation, and so may stand where the `displaced` replies were given."""
    if is_at_home(reply, before):
        return True
    if asked_the_same([reply], before):  # two users can ask the same, each after exchanges of their own
        ours, theirs = _previous_turn(before), _previous_turn(reply.before).message
        last = ledger.with_content(ours.message.digest)
        if not (last and asked_the_same([last], ours.parent)):
            return True  # what precedes is a summary or an example, which could stand for any history
        if not ledger.with_content(theirs.digest) or any(x.message.digest == theirs.digest for x in before.backwards()):
            return True
    else:
        asked, question = reply.question, question_of(before)
        if is_long(asked) and holds(question, asked):
            return True
        for ancestor in islice(_lineage(reply, ledger), _MOST_ANCESTORS):
            seen = any(message.digest == last_message(before) for message in user_messages(ancestor.before))
            if seen or quotes(_prompt(ancestor), question):
                return True
    prompt = _prompt(reply)
    recent = (text_of([block]) for each in ledger.newest(before=reply) for block in each.blocks)
    made_from = [*(part for each in displaced for part in _words(each)), *filter(is_long, recent)]
    return any(quotes(prompt, part) for part in made_from)


def reworkings(replies: list[GivenReply], later: list[GivenReply]) -> list[GivenReply]:
    """Those of the `later` replies that were asked to repair one of the first."""
    contents, words = {reply.content for reply in replies}, [part for reply in replies for part in _words(reply)]
    return [
        each
        for each in later
        if _previous_turn(each.before).message.digest in contents or any(quotes(each.question, part) for part in words)
    ]


def _previous_turn(history: History) -> History:
    """Up to the assistant's last message; empty if there is none."""
    while history.length and history.message.role != "assistant":
        history = history.parent
    return history


def _lineage(reply: GivenReply, ledger: Ledger) -> Iterator[GivenReply]:
    """The reply, then the oldest one that its request held, and so on: a window hides how a conversation began."""
    found: GivenReply | None = reply
    while found:
        yield found
        number = found.number
        said = (
            ledger.same_text(link.message.blocks) for link in found.before.links() if link.message.role == "assistant"
        )
        found = next((each[0] for each in said if len(each) == 1 and each[0].number < number), None)


def _prompt(reply: GivenReply) -> str:
    messages = [reply.request.system, *user_messages(reply.before)]
    return "\n".join(text_of(list(with_nested(message.blocks))) for message in messages)


def _words(reply: GivenReply) -> Iterator[str]:
    """What a later request could take from it: its text, or a task that it gave to a tool."""
    for block in reply.blocks:
        yield text_of([block])
        yield from (
            value for value in as_dict(block.get("input")).values() if isinstance(value, str) and is_long(value)
        )
