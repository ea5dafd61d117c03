"""What a user can choose about a double."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..api.models import ModelTable
from ..checks.review import Policy


@dataclass(frozen=True)
class Settings:
    policy: Policy = field(default_factory=Policy)
    models: ModelTable = field(default_factory=ModelTable)
    strict_models: bool = False
    seed: int = 0
    shape: str | None = None
    automatic: bool = False
    automatic_tools: Collection[str] = ()
    pace: float = 0  # for replies that set none
    masks: Sequence[re.Pattern[str]] = ()
    refuse_drift: bool = False
    history: int | None = None  # how many requests, findings and replies are kept; None is all
    real_time: bool = False
