"""One double: HTTP in, HTTP out."""

from collections.abc import Sequence
from typing import TypeVar

from ..cassette.files import Loaded
from ..cassette.recorder import Recorder
from ..checks.findings import Finding
from ..checks.rule import Hit
from ..common.http import Forward, HttpRequest, Response
from ..core.pipeline import Pipeline
from ..core.settings import Settings
from ..core.sources import Sources
from ..platforms import decode
from ..platforms.platform import Operation
from ..routes import ROUTES, position_of_route

R = TypeVar("R")


class Engine:
    def __init__(self, settings: Settings, files: Sequence[Loaded] = (), recorder: Recorder | None = None) -> None:
        self.recorder, self._files = recorder, files
        self.pipeline = Pipeline(settings, recorded=settings.recorded or bool(recorder or settings.upstream))
        self.journal, self.locked = self.pipeline.journal, self.pipeline.locked
        self._assemble()

    def _assemble(self) -> None:
        self.sources = Sources(self.pipeline, self._files, self.recorder)
        self._routes = [route(self.pipeline, self.sources) for route in ROUTES]

    def reset(self) -> None:
        with self.locked():
            self.pipeline.reset()
            self._assemble()

    def use(self, files: Sequence[Loaded]) -> None:
        with self.locked():
            self._files = files
            self.sources.use(files)

    def route(self, kind: type[R]) -> R:
        return next(route for route in self._routes if isinstance(route, kind))

    def decode(self, http: HttpRequest) -> Operation:
        return decode(http, self.pipeline.parser)

    def handle(self, http: HttpRequest, objection: Hit | None = None) -> Response | Forward:
        """An `objection` is the adapter's reason to refuse it."""
        pipeline = self.pipeline
        operation = self.decode(http)
        with self.locked():
            call = pipeline.open(operation)
            route = self._routes[position_of_route(operation.path)]
            outcome = pipeline.refuse(call, [objection]) if objection else route.handle(call)
            return outcome if isinstance(outcome, Forward) else pipeline.close(call, outcome)

    def outcome(self) -> tuple[list[Finding], list[Finding]]:
        with self.locked():
            for route in self._routes:
                route.conclude()
            return self.journal.outcome([found for source in self.sources.all for found in source.leftovers()])
