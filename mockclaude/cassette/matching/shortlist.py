"""The few recordings that are most like a request, found without comparing it with each one."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import islice

from ...api.blocks import text_of
from ...api.conversation.history import Message, with_nested
from ...api.conversation.request import Request

LENGTH = 16
_COMMON = 32  # a feature that more requests have tells little about any of them
_LAST_MESSAGES = 3


class Shortlist:
    """An index of requests by their features: their words, their tools and how their conversations begin."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._count = len(requests)
        self._having: dict[Hashable, list[int]] = {}
        for index, request in enumerate(requests):
            for feature in _features(request):
                self._having.setdefault(feature, []).append(index)

    def nearest(self, request: Request) -> list[int]:
        """The indexes of those that share the rarest features with it, in their own order."""
        groups = [group for group in map(self._having.get, _features(request)) if group]
        # Whole numbers add up alike in any order, so the result is the same on every run.
        scores = Counter[int]()
        for group in groups:
            if len(group) <= _COMMON:
                scores.update(dict.fromkeys(group, 1000 // len(group)))
        best = sorted(scores, key=lambda index: (-scores[index], index))
        fallback = min(groups, key=lambda group: (len(group), group[0]), default=range(self._count))
        return sorted(islice(dict.fromkeys([*best, *fallback[:LENGTH]]), LENGTH))


def _features(request: Request) -> set[Hashable]:
    links = request.history.links()
    features: set[Hashable] = {request.model.id, request.system.digest, *request.tools.digests, *_words(request.system)}
    for link in (*links[:1], *links[-_LAST_MESSAGES:]):
        features |= {link.user_side, link.digest, *_words(link.message)}
    return features


@lru_cache(maxsize=64)
def _words(message: Message) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text_of(list(with_nested(message.blocks))).casefold()))
