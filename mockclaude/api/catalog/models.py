"""The model table. A new model is one row, written as what differs from an older one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from ..exceptions import InvalidValue
from ..values import did_you_mean

EFFORTS = ("low", "medium", "high", "xhigh", "max")
THINKING_TYPES = ("adaptive", "between_tools", "disabled", "enabled")


@dataclass(frozen=True, eq=False)
class Model:
    """What one model supports. The defaults describe a model we know nothing about: everything is allowed."""

    id: str
    aliases: tuple[str, ...] = ()
    thinking_types: tuple[str, ...] = THINKING_TYPES
    default_thinking: str = "disabled"
    default_display: str = "summarized"
    manual_interleaving: bool = True
    progress_updates: bool = False
    keeps_past_thinking: bool = True
    high_effort_needs_thinking: bool = False
    prefix_check: Literal["none", "enforced", "reported"] = "none"
    readers: tuple[str, ...] | None = None  # the other models that can read its thinking; None is all of them
    forced_tools: bool = True
    prefill: bool = True
    sampling: Literal["free", "one", "fixed"] = "free"  # "one": temperature or top_p, not both
    efforts: tuple[str, ...] = EFFORTS
    default_effort: str = "high"
    max_output: int | None = None
    context: int | None = None
    min_cacheable: int = 1024
    system_messages: bool = True
    structured_output: bool = True
    citations: bool = True
    inference_geo: bool = True
    programmatic_calls: bool = True  # whether its code can call tools, as dynamic web search does
    compaction: bool = True
    fast_mode: bool = True  # whether `speed: "fast"` is let through
    lacks_tools: tuple[str, ...] = ()  # types of built-in tools
    withdrawn_tools: tuple[str, ...] = ()  # those that it lacks on the Claude API, and has on some clouds
    advisor_rank: int | None = None  # an advisor must rank at least as high as the model that it advises
    generation: float = 5.0  # selects the token estimate and the look of signatures
    lifecycle: Literal["active", "deprecated", "retired", "unknown"] = "unknown"
    created: str = "1970-01-01"  # the API's own value for an unknown date
    deprecated: str | None = None
    retires: str | None = None
    still_on: tuple[str, ...] = ()  # the clouds that serve it after the API has retired it


def _row(like: Model, name: str, *aliases: str, **facts: Any) -> Model:
    own = {"created": Model.created, "deprecated": None, "retires": None, **facts}
    if "readers" in own:
        own["readers"] = tuple(f"claude-{reader}" for reader in own["readers"].split())
    return replace(like, id=f"claude-{name}", aliases=tuple(f"claude-{alias}" for alias in aliases), **own)


_TOOLS_2024 = ("bash_20241022", "computer_20241022", "text_editor_20241022")
_OLD_EDITORS = (*_TOOLS_2024, "text_editor_20250124", "text_editor_20250429")
_OLD_TOOLS = (*_OLD_EDITORS, "computer_20250124")
_TOOLSETS = ("browser_toolset_20260801", "computer_toolset_20260801")
_NEW_TOOLS = ("computer_20251124", *_TOOLSETS)

# fmt: off
_V3 = Model(
    "", thinking_types=("disabled", "enabled"), manual_interleaving=False, keeps_past_thinking=False, efforts=(),
    max_output=8192, context=200_000, system_messages=False, structured_output=False, inference_geo=False,
    programmatic_calls=False, compaction=False, fast_mode=False, lacks_tools=_NEW_TOOLS, advisor_rank=1,
    generation=3.0, lifecycle="retired",
)
_V4 = replace(_V3, manual_interleaving=True, max_output=64_000, lacks_tools=_TOOLS_2024 + _NEW_TOOLS, generation=4.0)
_V45 = replace(
    _V4, sampling="one", structured_output=True, programmatic_calls=True, lacks_tools=_OLD_EDITORS + _NEW_TOOLS,
    generation=4.5, lifecycle="active",
)
_V46 = replace(
    _V45, thinking_types=("adaptive", "disabled", "enabled"), keeps_past_thinking=True, prefill=False,
    efforts=("low", "medium", "high", "max"), max_output=128_000, context=1_000_000, inference_geo=True, generation=4.6,
    compaction=True, lacks_tools=_OLD_TOOLS + _TOOLSETS, advisor_rank=2,
)
_V47 = replace(
    _V46, thinking_types=("adaptive", "disabled"), default_display="omitted", sampling="fixed", efforts=EFFORTS,
    advisor_rank=4, generation=4.7,
)
_V5 = replace(
    _V47, default_thinking="adaptive", system_messages=True, min_cacheable=512, lacks_tools=_OLD_TOOLS, advisor_rank=5,
    generation=5.0,
)
_BOUND = replace(
    _V5, thinking_types=("adaptive",), prefix_check="enforced", forced_tools=False, progress_updates=True,
    generation=5.1,
)
_V55 = replace(_BOUND, withdrawn_tools=("computer_20251124",))
_LATEST = replace(_V55, fast_mode=True, advisor_rank=None)

# Whose thinking the 5.6 models read, and who reads theirs, is unknown: no block is dropped for them.
_TOP_52 = "fable-5-2 mythos-5-2 opus-5-6 sonnet-5-6"
_TOP_51 = f"fable-5-1 mythos-5-1 {_TOP_52}"
_TOP_5 = f"fable-5 mythos-5 {_TOP_51}"

MODELS = (
    _row(_LATEST, "opus-5-6", default_effort="medium"),
    _row(_LATEST, "sonnet-5-6", default_effort="medium"),
    _row(_LATEST, "fable-5-2", readers=_TOP_52),
    _row(_LATEST, "mythos-5-2", readers=_TOP_52),
    _row(_V55, "haiku-5-5", thinking_types=("adaptive", "disabled"), forced_tools=True, progress_updates=False,
         readers=f"sonnet-5-5 opus-5-5 {_TOP_52}", high_effort_needs_thinking=True, advisor_rank=None,
         created="2026-10-07"),
    _row(_V55, "sonnet-5-5", thinking_types=("adaptive", "between_tools"), readers=f"opus-5-5 {_TOP_52}",
         high_effort_needs_thinking=True, created="2026-09-28"),
    _row(_V55, "opus-5-5", default_effort="medium", readers=_TOP_51, fast_mode=True, created="2026-09-21"),
    _row(_BOUND, "fable-5-1", readers=_TOP_51, advisor_rank=6, created="2026-08-28"),
    _row(_BOUND, "mythos-5-1", readers=_TOP_51, advisor_rank=6),
    _row(_V5, "opus-5", high_effort_needs_thinking=True, readers=f"opus-5-5 {_TOP_5}", fast_mode=True,
         created="2026-07-24"),
    _row(_V5, "sonnet-5", min_cacheable=1024, advisor_rank=3, created="2026-06-29"),
    _row(_V5, "fable-5", thinking_types=("adaptive",), progress_updates=True, readers=_TOP_5, created="2026-06-07"),
    _row(_V5, "mythos-5", thinking_types=("adaptive",), readers=_TOP_5),
    _row(_V47, "opus-4-8", system_messages=True, fast_mode=True, lacks_tools=_OLD_TOOLS, created="2026-05-28"),
    _row(_V47, "opus-4-7", min_cacheable=2048, created="2026-04-14"),
    _row(_V5, "mythos-preview", thinking_types=("adaptive", "enabled"), efforts=_V46.efforts, min_cacheable=2048,
         readers="fable-5 mythos-5 opus-5-6 sonnet-5-6", advisor_rank=None, lifecycle="deprecated",
         deprecated="2026-06-09"),
    _row(_V46, "sonnet-4-6", created="2026-02-17"),
    _row(_V46, "opus-4-6", manual_interleaving=False, min_cacheable=4096, fast_mode=True, advisor_rank=3,
         created="2026-02-04"),
    _row(_V45, "opus-4-5-20251101", "opus-4-5", keeps_past_thinking=True, efforts=("low", "medium", "high"),
         min_cacheable=4096, lacks_tools=_OLD_EDITORS + _TOOLSETS, lifecycle="deprecated", created="2025-11-24",
         deprecated="2026-11-23", retires="2027-01-22"),
    _row(_V45, "haiku-4-5-20251001", "haiku-4-5", min_cacheable=4096, programmatic_calls=False, created="2025-10-15"),
    _row(_V45, "sonnet-4-5-20250929", "sonnet-4-5", lifecycle="retired", created="2025-09-29",
         deprecated="2026-09-30", retires="2026-11-30", still_on=("bedrock",)),  # there until 2027-04-08
    _row(_V4, "opus-4-1-20250805", "opus-4-1", max_output=32_000, structured_output=True, created="2025-08-05",
         deprecated="2026-06-05", retires="2026-08-05", still_on=("bedrock",)),  # there until 2027-01-08
    _row(_V4, "opus-4-20250514", "opus-4-0", "4-opus-20250514", max_output=32_000, created="2025-05-22",
         deprecated="2026-04-14", retires="2026-06-15"),
    _row(_V4, "sonnet-4-20250514", "sonnet-4-0", "4-sonnet-20250514", created="2025-05-22", deprecated="2026-04-14",
         retires="2026-06-15"),
    _row(_V3, "3-7-sonnet-20250219", "3-7-sonnet-latest", max_output=64_000, created="2025-02-24",
         deprecated="2025-10-28", retires="2026-02-19"),
    _row(_V3, "3-5-haiku-20241022", "3-5-haiku-latest", min_cacheable=2048, created="2024-10-22",
         deprecated="2025-12-19", retires="2026-02-19"),
    _row(_V3, "3-5-sonnet-20241022", "3-5-sonnet-latest", created="2024-10-22", deprecated="2025-08-13",
         retires="2025-10-28"),
    _row(_V3, "3-5-sonnet-20240620", created="2024-06-20", deprecated="2025-08-13", retires="2025-10-28"),
    _row(_V3, "3-haiku-20240307", max_output=4096, citations=False, min_cacheable=2048, created="2024-03-07",
         deprecated="2026-02-19", retires="2026-04-20"),
    _row(_V3, "3-opus-20240229", "3-opus-latest", max_output=4096, created="2024-02-29", deprecated="2025-06-30",
         retires="2026-01-05"),
)
# fmt: on

_BY_NAME = {name: model for model in MODELS for name in (model.id, *model.aliases)}
_FACTS = {field.name for field in fields(Model)} - {"id"}

ModelOverrides = Mapping[str, str | Mapping[str, Any]]


class ModelTable:
    """The built-in rows with a user's additions: the name of a model to copy, or facts with an optional `like`."""

    def __init__(self, overrides: ModelOverrides | None = None) -> None:
        self.description = repr(overrides or {})  # two tables with the same one are the same
        self._by_name = _BY_NAME
        if not overrides:
            return

        self._by_name = dict(_BY_NAME)
        for name, facts in overrides.items():
            if isinstance(facts, str):
                facts = {"like": facts}
            model = self._describe(name, dict(facts))
            for each in (model.id, *model.aliases):
                self._by_name[each] = model

    def _describe(self, name: str, facts: dict[str, Any]) -> Model:
        like = facts.pop("like", None)
        unknown = sorted(facts.keys() - _FACTS)
        if unknown:
            known = ", ".join(sorted(_FACTS))
            raise InvalidValue(f"model {name!r}: unknown fact {unknown[0]!r}; use like, {known}")

        if like is None:
            model = self._by_name.get(name) or Model(name, lifecycle="active")
            return replace(model, **facts)
        if like not in self._by_name:
            raise InvalidValue(f"model {name!r} is to be like {like!r}, which is unknown.{self.suggestion(like)}")
        return _copy_as(name, self._by_name[like], facts)

    def get(self, name: str) -> Model:
        return self._by_name.get(name) or Model(name)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def listed(self, stages: Collection[str] = ()) -> list[Model]:
        """The models in these stages of their lifecycle; by default, all but the retired."""
        models = dict.fromkeys(self._by_name.values())
        if stages:
            return [model for model in models if model.lifecycle in stages]
        return [model for model in models if model.lifecycle != "retired"]

    def suggestion(self, name: str) -> str:
        current = []
        for model in self.listed():
            current += [model.id, *model.aliases]
        return did_you_mean(name, current)


def _copy_as(name: str, like: Model, facts: dict[str, Any]) -> Model:
    fresh: dict[str, Any] = {"aliases": (), "lifecycle": "active", "deprecated": None, "retires": None, "readers": None}
    return replace(like, id=name, **{**fresh, **facts})


def can_read(reader: Model, author: Model) -> bool:
    """Whether `reader` is shown thinking that `author` wrote. A model outside our table is assumed to read all."""
    if author.readers is None or reader.id not in _BY_NAME:
        return True
    return reader.id == author.id or reader.id in author.readers
