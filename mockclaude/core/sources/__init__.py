"""Who can answer a request, and in which order they are asked."""

from collections.abc import Sequence

from ...cassette.files import Loaded
from ...cassette.recorder import Recorder
from ...replies.named_tools import named_tools_of
from ...replies.queue import Queue
from ...replies.scenario import Scenarios
from ..interfaces import Source
from ..pipeline import Pipeline
from .cassette import CassetteSource
from .composer import Composer
from .scripted import (
    AutomaticSource,
    NamedToolsSource,
    PostponedSource,
    QueueSource,
    ResumedSource,
    ScenarioSource,
    SideSource,
    SummarySource,
)
from .upstream import UpstreamSource


class Sources:
    def __init__(self, pipeline: Pipeline, files: Sequence[Loaded], recorder: Recorder | None) -> None:
        self._pipeline, self._recorder, self._composer = pipeline, recorder, Composer(pipeline)
        self.queue = Queue()
        self.upstream: list[Source] = (
            [UpstreamSource(pipeline, recorder)] if recorder or pipeline.settings.upstream else []
        )
        self.use(files)

    def use(self, files: Sequence[Loaded]) -> None:
        composer, automatic = self._composer, self._pipeline.settings.automatic
        conversations = [conversation for file in files for conversation in file.conversations]
        cassettes = [file for file in files if not file.conversations]
        self.cassette = CassetteSource(self._pipeline, cassettes, self._recorder) if cassettes else None
        replayed = [self.cassette] if self.cassette else []
        self.of_the_api = [*replayed, *self.upstream]  # these can answer any route
        names = named_tools_of(automatic)
        scripted = bool(automatic or conversations) or not self.of_the_api
        self.all = [
            *([NamedToolsSource(names)] if names else []),
            ResumedSource(composer),
            PostponedSource(composer),
            QueueSource(composer, self.queue),
            *replayed,
            *([ScenarioSource(composer, Scenarios(conversations))] if conversations else []),
            SummarySource(composer, lambda: scripted or bool(self.queue.waiting)),
            SideSource(composer, lambda: scripted or bool(self.queue.waiting), bool(self.upstream), bool(automatic)),
            *([AutomaticSource(composer, automatic)] if automatic else []),
            *self.upstream,
        ]
