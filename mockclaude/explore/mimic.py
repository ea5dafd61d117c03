"""A script that says what a mock of the user's was seen to say."""

from dataclasses import replace
from functools import partial

from ..api.blocks import blocks_of
from ..api.http import MESSAGES
from ..api.values import as_dict, as_str
from ..checks.journal import Record
from ..checks.received import ReceivedRequest
from ..double.directing import new_director
from ..double.double import Double
from ..double.settings import Settings
from ..double.sources import as_reply
from ..replies.script import ErrorReply, Reply, ScriptStep

# Canned replies often miss these, and the test passes with them as they are.
_WAIVED = frozenset({"tool-not-declared", "reply-unused", "reply-unrealistic", "block-left-out"})


class Mimic:
    """Makes doubles that answer as the `onlooker` saw."""

    def __init__(self, onlooker: Double) -> None:
        self._found = {rule for finding in onlooker.findings() for rule in (finding.rule, *finding.causes)}
        records = [record for record in onlooker.journal().records if record.path == MESSAGES]
        questions = [record.request.user_text() for record in records]
        all_asked = set(questions)
        self._steps = []
        for record, question in zip(records, questions, strict=True):
            when = partial(_is_not_anothers, question, all_asked)
            self._steps.append(ScriptStep(_reply_in(record), when))

    def double(self, settings: Settings) -> Double:
        """What is wrong with the plain traffic is for the watch to report, so it is waived."""
        policy = settings.policy._replace(allow=settings.policy.allow | _WAIVED | self._found)
        double = Double(replace(settings, policy=policy), director=new_director())
        double.queue(self._steps)
        return double


def _is_not_anothers(question: str, questions: set[str], request: ReceivedRequest) -> bool:
    """Conversations side by side each get their own replies. A question that differs on each run goes by its order."""
    return request.user_text == question or request.user_text not in questions


def _reply_in(record: Record) -> Reply | ErrorReply:
    result = record.result
    if result and result.status >= 400:
        error = as_dict(as_dict(result.body).get("error"))
        return ErrorReply(result.status, as_str(error.get("message")) or None)
    message = as_dict(record.response)
    if not message:
        return Reply([], fault="drop", at="start")
    fields = {name: message[name] for name in ("id", "model", "stop_sequence") if message.get(name)}
    reply = as_reply({**message, "content": blocks_of(message.get("content"))})
    return replace(reply, automatic=False, usage=record.usage, fields=fields, ignore_max_tokens=True)
