"""What a built-in tool knows of the call that it is running in."""

import functools
from pathlib import Path

from ..core.errors import NotPerformed, OutsideExecution, SettingsError
from ..core.records import Conversation
from ..engine.context import place
from ..engine.flights import Flight
from ..machine.workspace import Workspace


class Surroundings:
    def __init__(self) -> None:
        if not isinstance(flight := place.get(), Flight):
            raise OutsideExecution("A built-in tool works only as an effect. Call it from a workflow or an agent.")
        self.flight = flight
        self.attempt = flight.attempt
        self.execution = flight.attempt.execution
        self.settings = flight.attempt.worker.settings
        self.folders = flight.attempt.worker.folders

    @functools.cached_property
    def conversation(self) -> Conversation:
        return self.attempt.read(lambda reader: reader.get(Conversation, self.execution.conversation_id))

    @property
    def folder(self) -> Path:
        """The conversation's own, which no tool shows to a model. It may not exist yet."""
        return self.folders.of(self.conversation)

    @functools.cached_property
    def workspace(self) -> Workspace:
        try:
            return self.folders.workspace(self.conversation)
        except (OSError, SettingsError) as error:
            raise NotPerformed(f"There is no workspace. {error}") from None
