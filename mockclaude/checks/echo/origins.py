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
from .landmarks import (
    is_long,
    is_trimmed_from,
    last_exchange,
    last_message,
    question_of,
    up_to_last,
    user_messages,
)
from .ledger import GivenReply, Ledger
from .likeness import holds, quotes

_MOST_ANCESTORS = 50


def asked_the_same(replies: Iterable[GivenReply], before: History) -> list[GivenReply]:
    """Those that answered the question that ends `before`, with or without context around it."""
    message = last_message(before)
    question = question_of(before)
    return [reply for reply in replies if reply.last_message == message or holds(reply.question, question)]


def plainly_answers(reply: GivenReply, before: History) -> bool:
    """This reads nothing but its arguments, so no later reply can change it."""
    if reply.was_given_after(before):
        return True
    exchange = last_exchange(before)
    if exchange and exchange == last_exchange(reply.before):
        return True
    if asked_the_same([reply], before):
        ours = up_to_last("assistant", before)
        theirs = up_to_last("assistant", reply.before)
        if not ours.length or not theirs.length:
            return True
        if ours.message.digest == theirs.message.digest:
            return True
    return is_trimmed_from(reply.before, before)


def belongs(reply: GivenReply, before: History, displaced: list[GivenReply], ledger: Ledger) -> bool:
    """Whether it comes from this conversation, and so may stand where the `displaced` replies were given."""
    if plainly_answers(reply, before):
        return True
    if asked_the_same([reply], before):
        if not _had_other_exchanges(reply, before, ledger):
            return True
    elif _grew_from_the_question(reply, before, ledger):
        return True
    return _was_made_from_a_reply(reply, displaced, ledger)


def _had_other_exchanges(reply: GivenReply, before: History, ledger: Ledger) -> bool:
    """Two users can ask the same, each after exchanges of their own."""
    ours = up_to_last("assistant", before)
    our_reply = ledger.with_content(ours.message.digest)
    if our_reply is None or not asked_the_same([our_reply], ours.parent):
        return False  # what precedes is a summary or an example, which could stand for any history
    theirs = up_to_last("assistant", reply.before).message
    if not ledger.with_content(theirs.digest):
        return False
    return all(link.message.digest != theirs.digest for link in before.backwards())


def _grew_from_the_question(reply: GivenReply, before: History, ledger: Ledger) -> bool:
    """Whether the request behind it, or one that led to that, held the question that ends `before`."""
    question = question_of(before)
    if is_long(reply.question) and holds(question, reply.question):
        return True
    asked = last_message(before)
    for ancestor in islice(_lineage(reply, ledger), _MOST_ANCESTORS):
        if any(message.digest == asked for message in user_messages(ancestor.before)):
            return True
        if quotes(_prompt(ancestor), question):
            return True
    return False


def _was_made_from_a_reply(reply: GivenReply, displaced: list[GivenReply], ledger: Ledger) -> bool:
    """Whether the request behind it quoted a displaced reply, or a recent one."""
    sources = _quotable(displaced)
    for recent in ledger.newest(before=reply):
        texts = (text_of([block]) for block in recent.blocks)
        sources += filter(is_long, texts)
    prompt = _prompt(reply)
    return any(quotes(prompt, source) for source in sources)


def repairs_of(replies: list[GivenReply], later: list[GivenReply]) -> list[GivenReply]:
    """Those of the `later` replies that were asked to repair one of the first."""
    contents = {reply.content for reply in replies}
    sources = _quotable(replies)
    repairs = []
    for reply in later:
        follows_one = up_to_last("assistant", reply.before).message.digest in contents
        if follows_one or any(quotes(reply.question, source) for source in sources):
            repairs.append(reply)
    return repairs


def _lineage(reply: GivenReply, ledger: Ledger) -> Iterator[GivenReply]:
    """The reply, then the oldest one that its request held, and so on: a window hides how a conversation began."""
    ancestor: GivenReply | None = reply
    while ancestor:
        yield ancestor
        ancestor = _oldest_reply_seen_by(ancestor, ledger)


def _oldest_reply_seen_by(reply: GivenReply, ledger: Ledger) -> GivenReply | None:
    for link in reply.before.links():
        if link.message.role == "assistant":
            sources = ledger.same_text(link.message.blocks)
            if len(sources) == 1 and sources[0].number < reply.number:
                return sources[0]
    return None


def _prompt(reply: GivenReply) -> str:
    """All that the system prompt and the user had said."""
    messages = [reply.request.system, *user_messages(reply.before)]
    return "\n".join(text_of(list(with_nested(message.blocks))) for message in messages)


def _quotable(replies: list[GivenReply]) -> list[str]:
    """What a later request could take from them: their text, or a task that one gave to a tool."""
    texts = []
    for reply in replies:
        for block in reply.blocks:
            texts.append(text_of([block]))
            for value in as_dict(block.get("input")).values():
                if isinstance(value, str) and is_long(value):
                    texts.append(value)
    return texts
