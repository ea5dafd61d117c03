"""The API's routes. The first whose `paths` fit an operation handles it."""

from .batches import BatchesRoute
from .files import FilesRoute
from .models import ModelsRoute
from .route import HelloRoute, MessagesRoute, Route

ROUTES: list[type[Route]] = [MessagesRoute, BatchesRoute, FilesRoute, ModelsRoute, HelloRoute, Route]
