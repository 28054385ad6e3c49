"""Each extra is enough alone, and the error for a missing one has the command that adds it."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(900)

CHECKOUT = Path(__file__).parents[2]
USES = {
    "openai": "from interlock.agents.models import resolve; resolve('a', 'openai:any')",
    "anthropic": "from interlock.agents.models import resolve; resolve('a', 'anthropic:any')",
    "postgres": "from interlock.journal.journal import *\n"
    "with importing_postgres(Settings('postgresql://')): import interlock.journal.postgres.store",
    "openai-agents": "from interlock.integrations.openai_agents import protect",
    "langchain": "from interlock.integrations.langchain import protect",
    "temporal": "from interlock.extras import importing\n"
    "with importing('temporal'): import interlock.temporal.provider",
    "otel": "import os; os.environ['OTEL_TRACES_EXPORTER'] = 'otlp'; os.environ['OTEL_METRICS_EXPORTER'] = 'none'\n"
    "from interlock.evidence.telemetry.providers import Providers; assert Providers(None, None).any",
}
KEYS = {"OPENAI_API_KEY": "made-up", "ANTHROPIC_API_KEY": "made-up"}


def advice(run, programs, extra):
    catching = "import sys\ntry: exec(sys.argv[1])\nexcept Exception as error: print(error)"
    said = run(programs / "python", "-c", catching, USES[extra], cwd=programs, **KEYS)
    assert f"needs the `{extra}` extra" in said
    return shlex.split(said.partition("Add it with: ")[2])


def test_every_extra_is_tried(from_wheel, run):
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert declared.keys() - USES.keys() == {"pydantic-ai"}  # It adds nothing today.
    run(from_wheel / "python", "-c", "from interlock.integrations.pydantic_ai import protect", cwd=from_wheel)


@pytest.mark.parametrize("extra", USES)
def test_the_command_in_the_error_adds_the_extra(extra, install, wheel, from_wheel, run):
    programs = install(wheel)
    # Asked of the shared copy, whose bytecode is cached.
    command = [word.replace(str(from_wheel), str(programs)) for word in advice(run, from_wheel, extra)]
    run(sys.executable, "-m", *command, "--constraints", CHECKOUT / "requirements-dev.txt", cwd=programs)
    run(programs / "python", "-c", USES[extra], cwd=programs, **KEYS)


def test_a_copy_from_git_names_its_repository_and_commit(from_git, run):
    requirement = advice(run, from_git, "postgres")[-1]
    place, _, commit = requirement.removeprefix("interlock[postgres] @ git+file://").rpartition("@")
    assert run("git", "rev-parse", "HEAD", cwd=place).strip() == commit
