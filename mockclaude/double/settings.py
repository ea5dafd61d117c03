"""What a user can choose about a double."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..api.catalog.models import ModelTable
from ..api.secrets.hiding import Secrets
from ..cassette.files import Cassette
from ..cassette.matching.catalogue import Recording
from ..checks.policy import Policy
from ..checks.review import Review
from ..replies.automatic import NamedTools
from ..replies.script import Reply


@dataclass(frozen=True)
class Settings:
    """The settings of one double, or of all the sessions of a server. They outlast a reset."""

    # Checks
    policy: Policy = field(default_factory=Policy)
    models: ModelTable = field(default_factory=ModelTable)
    strict_models: bool = False
    recorded: bool = False  # something else answers, so a missing header or an unfamiliar signature proves nothing

    # Scripted replies
    seed: int = 0
    shape: str | None = None  # for replies that set none
    pace: float = 0  # likewise
    automatic: Callable[[Review], Reply] | None = None  # makes a reply where no script has one

    # Cassettes
    cassette: Cassette | None = None  # None for the files of a server, which any number of tests may use
    masks: Sequence[re.Pattern[str]] = ()
    refuse_drift: bool = True
    in_order: bool = False  # recordings are served in their order, whatever the requests say
    remedy: str = "mockclaude record FILE --changed -- COMMAND"  # for a cassette that is out of date
    upstream: str | None = None  # where to forward requests, if the user has said or there is no cassette

    # A server
    history: int | None = None  # how many requests, findings and replies are kept; None is all
    memory: int | None = None  # how many bytes all its sessions may keep together; None is any number
    real_time: bool = False

    # What the sessions of a server learn together
    secrets: Secrets = field(default_factory=Secrets)
    replayed: set[Recording] = field(default_factory=set)
    named_tools: NamedTools | None = None  # those that automatic replies call
