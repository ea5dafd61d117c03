"""What is wrong with a cassette once a run has ended: recordings that it left unused, or that hold secrets."""

import re
from collections.abc import Collection, Sequence

from ...api.catalog.clients import side_request
from ...api.secrets.hiding import Secrets
from ...checks.rule import Hit, hit
from ..files import Cassette
from ..scrub import Scrubber
from .catalogue import EVERY, NAMELESS, Recording
from .replay import Replay


def unused(
    replay: Replay, used: Collection[Recording], cassette: Cassette | None, by_an_agent_program: bool
) -> tuple[list[Recording], list[Recording]]:
    """Those that are provably the run's own, and those that are only worth a notice."""

    def left(owner: str) -> list[Recording]:
        recordings = []
        for recording in replay.catalogue.shelf(owner).recordings:
            if recording in used or recording.exchange.spare:
                continue
            if not _is_a_chore(recording, by_an_agent_program):
                recordings.append(recording)
        return recordings

    nameless = []
    if _answers_for_the_nameless(replay, used, cassette):
        nameless = left(NAMELESS)
    if replay.test:
        return left(replay.test) + nameless, []

    # Of a server's many files, a command may need only some.
    own = nameless
    if len({each.file for each in replay.catalogue.recordings}) > 1:
        opened = {each.file for each in used}
        own = [each for each in own if each.file in opened]

    # Any number of the user's own doubles may share a file from vcrpy or from an older format.
    if cassette and not cassette.own:
        begun = {each.request.history.user_side for each in used if each.request}
        own = [each for each in own if each.exchange.date or _goes_on_from(each, begun)]

    doubtful = set(nameless) - set(own)
    others = [each for each in left(EVERY) if each.exchange.tests or each in doubtful]
    return own, others


def _answers_for_the_nameless(replay: Replay, used: Collection[Recording], cassette: Cassette | None) -> bool:
    """Whether the recordings that name no test can be this run's."""
    if not replay.catalogue.shelf(NAMELESS).recordings:
        return False
    # A run that replays a spare recording is not the one that recorded the others.
    if any(each.exchange.spare and not each.exchange.tests for each in used):
        return False
    if replay.test is None or cassette is None:
        return True
    return not cassette.is_shared()


def _goes_on_from(recording: Recording, questions: Collection[bytes]) -> bool:
    if recording.request is None:
        return False
    links = recording.request.history.backwards()
    return any(link.message.role == "assistant" and link.user_side in questions for link in links)


def _is_a_chore(recording: Recording, by_an_agent_program: bool) -> bool:
    """An agent program asks for a title, a count or its settings in the background, and may exit before it does."""
    request = recording.request
    if request is None or request.counting:
        return by_an_agent_program
    side = side_request(request.system.blocks, request.history.message.blocks)
    return bool(side and side.system)


def unscrubbed(used: Collection[Recording], patterns: Sequence[re.Pattern[str]], remedy: str) -> list[Hit]:
    """A pattern that was added after recording has had no effect on the file."""
    if not patterns:
        return []
    scrubber = Scrubber(Secrets(patterns))
    for recording in sorted(used, key=lambda each: each.number):
        if recording.file.version is not None:  # we never write into another recorder's file
            scrubber.exchange(recording.exchange)
        if scrubber.matched_a_pattern:
            return [hit("recording-unscrubbed", text=f"{recording.name} holds text that scrub matches", remedy=remedy)]
    return []
