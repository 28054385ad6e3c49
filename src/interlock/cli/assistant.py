"""`--model`: the ready assistant in place of an application, or beside one."""

import os
import shlex
from collections.abc import Container
from pathlib import Path
from typing import Annotated

from typer import Option

from ..agents import Agent
from ..core.errors import Incompatible, UsageError
from ..engine.programs import registry
from ..machine import sandbox
from ..settings import load_settings
from .invocation import Invocation

Model = Annotated[
    str | None, Option("--model", metavar="NAME", help="Use the ready assistant, on a model such as openai:gpt-5.")
]
Workspace = Annotated[
    Path | None,
    Option("--workspace", metavar="FOLDER", help="Where files and commands work. Default: one for each chat."),
]


def choose_workspace(folder: Path | None) -> None:
    """As a variable, so that every runtime that the command opens has it."""
    if folder is not None:
        os.environ["INTERLOCK_WORKSPACE"] = str(folder)


def ready_assistant(cli: Invocation, model: str, *, can_restart: bool, beside: Container[str] = ()) -> Agent[str]:
    """A model that cannot be used is refused here, before any store is made."""
    from ..agents.models import resolve
    from ..tools import assistant

    if assistant.NAME in registry or assistant.NAME in beside:
        raise UsageError("The application has a program named assistant. Rename it, or leave out --model.")
    try:
        resolve(assistant.NAME, model)
    except Incompatible as problem:
        raise UsageError(str(problem)) from None
    settings = load_settings(db=cli.named_db)
    if settings.policy is None:
        os.environ["INTERLOCK_POLICY"] = str(assistant.default_policy(settings))
    if why := sandbox.why_none(settings):
        cli.err.line((f"Commands have no sandbox. {why}", "yellow"))
    cli.advice.model = shlex.quote(model)
    return assistant.assistant(model, settings, can_restart=can_restart)
