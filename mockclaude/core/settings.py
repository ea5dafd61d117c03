"""What a user can choose about a double."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..api.models import ModelTable
from ..cassette.catalogue import Recording
from ..cassette.location import Cassette
from ..checks.policy import Policy
from ..checks.review import Review
from ..common.secrets import Secrets
from ..replies.script import Reply


@dataclass(frozen=True)
class Settings:
    policy: Policy = field(default_factory=Policy)
    models: ModelTable = field(default_factory=ModelTable)
    strict_models: bool = False
    seed: int = 0
    shape: str | None = None
    automatic: Callable[[Review], Reply] | None = None  # makes a reply where no script has one
    pace: float = 0  # for replies that set none
    masks: Sequence[re.Pattern[str]] = ()
    refuse_drift: bool = True
    in_order: bool = False  # recordings are served in their order, whatever the requests say
    history: int | None = None  # how many requests, findings and replies are kept; None is all
    real_time: bool = False
    recorded: bool = False  # something else answers, so a missing header or an unfamiliar signature proves nothing
    upstream: str | None = None  # where to forward requests, if the user has said or there is no cassette
    remedy: str = "mockclaude record FILE --changed -- COMMAND"  # for a cassette that is out of date
    cassette: Cassette | None = None  # None for the files of a server, which any number of tests may use
    replayed: set[Recording] = field(default_factory=set)  # by any of a server's sessions, before or after a reset
    secrets: Secrets = field(default_factory=Secrets)  # a server's sessions share them
