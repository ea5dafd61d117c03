"""The API's own account of why a request could not reuse the cached prefix of an earlier one."""

from ..common.values import Json
from . import prompt_cache
from .request import Request
from .tokens import content_tokens, input_tokens, system_size


def _system_keys(request: Request) -> list[bytes]:
    return [request.system.digests[index] for index, _ in prompt_cache.cached_system(request)]


def cache_miss_reason(before: Request, now: Request) -> Json | None:
    """Both are as the model sees them. None if `now` only adds to `before`."""
    *old_model, old_parameters = prompt_cache.settings(before)
    *new_model, new_parameters = prompt_cache.settings(now)
    total = input_tokens(before)
    messages = content_tokens(before.history.size, before.model)

    def changed(part: str, missed: float) -> Json:
        return {"type": f"{part}_changed", "cache_missed_input_tokens": max(1, round(missed))}

    if old_model != new_model:
        return changed("model", total)
    if before.tools.digests != now.tools.digests:
        return changed("tools", total)
    if _system_keys(before) != _system_keys(now):
        return changed("system", messages + content_tokens(system_size(before), before.model))
    if old_parameters != new_parameters:
        return {"type": "unavailable"}
    new_links = now.history.links()
    for index, old in enumerate(before.history.links()):
        was = prompt_cache.block_keys(old.message)
        new = new_links[index].message if index < len(new_links) else None
        keys = prompt_cache.block_keys(new) if new and new.role == old.message.role else None
        if keys is None or was != (keys[: len(was)] if old is before.history else keys):  # the last one may grow
            return changed("messages", messages - content_tokens(old.parent.size, before.model))
    return None
