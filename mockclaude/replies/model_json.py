"""A pydantic model as the JSON that it would be parsed from."""

import json
from collections import deque
from typing import Any

from ..api.values import Json


def as_json(model: Any) -> str:
    """In the form that the model validates: with its validation aliases, and without computed fields."""
    text = str(model.model_dump_json(by_alias=True, round_trip=True))
    dumped = json.loads(text)
    renamed = _renamed(model, dumped)
    return text if renamed == dumped else json.dumps(renamed, ensure_ascii=False, separators=(",", ":"))


def _renamed(value: Any, dumped: Any) -> Any:
    """Pydantic writes only serialization aliases. Where a serializer has changed the shape, its form stands."""
    if getattr(type(value), "__pydantic_root_model__", False):
        return _renamed(value.root, dumped)
    if isinstance(dumped, dict) and hasattr(type(value), "__pydantic_fields__"):
        return _renamed_fields(value, dumped)
    if isinstance(dumped, dict) and isinstance(value, dict) and len(value) == len(dumped):
        return {key: _renamed(each, dumped[key]) for key, each in zip(dumped, value.values(), strict=True)}
    if isinstance(dumped, list) and isinstance(value, list | tuple | set | frozenset | deque):
        return list(map(_renamed, value, dumped)) if len(value) == len(dumped) else dumped
    return dumped


def _renamed_fields(model: Any, dumped: Json) -> Json:
    kind = type(model)
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    fields = {field.serialization_alias or name: (name, field) for name, field in kind.__pydantic_fields__.items()}
    renamed: Json = {}
    for key, item in dumped.items():
        name, field = fields.get(key, (key, None))
        alias = field.validation_alias if field and config.get("validate_by_alias", True) else None
        _put(renamed, _path(alias or name), _renamed(getattr(model, name), item) if field else item)
    return renamed


def _path(alias: Any) -> list[Any]:
    """Of several choices, the first plain name, since the model's schema shows that one."""
    paths = [getattr(choice, "path", [choice]) for choice in getattr(alias, "choices", [alias])]
    return next((path for path in paths if len(path) == 1), paths[0])


def _put(within: Any, path: list[Any], item: object) -> Any:
    if not path:
        return item
    step, *rest = path
    if isinstance(step, int):
        within = within if isinstance(within, list) else []
        within += [None] * (max(step + 1, -step) - len(within))
    else:
        within = within if isinstance(within, dict) else {}
        within.setdefault(step, None)
    within[step] = _put(within[step], rest, item)
    return within
