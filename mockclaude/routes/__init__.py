"""The API's routes. The first whose `paths` fit an operation handles it."""

from functools import lru_cache

from .batches import BatchesRoute
from .files import FilesRoute
from .hello import HelloRoute
from .messages import MessagesRoute
from .models import ModelsRoute
from .route import Route

ROUTES: list[type[Route]] = [MessagesRoute, BatchesRoute, FilesRoute, ModelsRoute, HelloRoute, Route]


@lru_cache(maxsize=64)
def position_of_route(path: str) -> int:
    return next(position for position, route in enumerate(ROUTES) if route.paths.fullmatch(path))
