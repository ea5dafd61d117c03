"""What is wrong with a cassette once a run has ended: recordings that it left unused, or that hold secrets."""

import re
from collections.abc import Collection, Sequence

from ...api.clients import side_request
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
        recordings = (each for each in replay.catalogue.shelf(owner).recordings if each not in used)
        return [each for each in recordings if not each.exchange.spare and not _is_a_chore(each, by_an_agent_program)]

    nameless = left(NAMELESS) if replay.test is None or _is_the_only_user(replay, cassette) else []
    # A run that replays a spare recording is not the one that recorded the others.
    if any(each.exchange.spare and not each.exchange.tests for each in used):
        nameless = []
    if replay.test:
        return left(replay.test) + nameless, []
    # Of a server's many files, a command may need only some.
    opened = {each.file for each in used}
    is_one_file = len({each.file for each in replay.catalogue.recordings}) == 1
    own = {each for each in nameless if is_one_file or each.file in opened}
    if cassette and not cassette.own:
        # Any number of the user's own doubles may share a file from vcrpy or from an older format.
        begun = {each.request.history.user_side for each in used if each.request}
        own = {each for each in own if each.exchange.date or _goes_on_from(each, begun)}
    others = [each for each in left(EVERY) if each.exchange.tests or (nameless and each not in own)]
    return [each for each in nameless if each in own], others


def _goes_on_from(recording: Recording, questions: Collection[bytes]) -> bool:
    links = recording.request.history.backwards() if recording.request else ()
    return any(link.message.role == "assistant" and link.user_side in questions for link in links)


def _is_the_only_user(replay: Replay, cassette: Cassette | None) -> bool:
    return bool(replay.catalogue.shelf(NAMELESS).recordings) and not (cassette and cassette.is_shared())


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
