"""Runs contenders in processes and environments of their own, in interleaved rounds."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
SCRATCH = BENCH.parent / ".venv" / "bench"
"""Beside the checkout, because the system's temporary folder may be in memory, where a flush is free."""


@dataclass(frozen=True)
class Contender:
    label: str
    script: str
    """In `contenders/`. It has a function for each workload, and ends with `protocol.serve`."""
    options: tuple[tuple[str, str], ...] = ()
    environment: str | None = None
    """The name of a file in `requirements/`. None is the project's own environment."""


def python_of(environment: str | None) -> Path:
    """Installs the environment, unless it already has today's requirements."""
    if environment is None:
        return Path(sys.executable)
    folder, requirements = SCRATCH / "environments" / environment, BENCH / "requirements" / f"{environment}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, "-r", requirements], check=True)
        installed.write_text(requirements.read_text())
    return python


def measure(contender: Contender, workload: str, size: int, stores: Path) -> dict:
    """One sample, from a new process on a new store."""
    request = json.dumps({"workload": workload, "size": size, **dict(contender.options)})
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("INTERLOCK_", "DBOS_"))}
    stores.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=stores) as folder:
        done = subprocess.run(
            [python_of(contender.environment), BENCH / "contenders" / contender.script, request],
            cwd=folder,
            env=variables,
            capture_output=True,
            text=True,
            timeout=1800,
        )
    if done.returncode:
        sys.exit(f"{contender.label} failed at {workload}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def interleave(
    contenders: list[Contender], workload: str, size: int, rounds: int, stores: Path
) -> dict[str, list[dict]]:
    """Each round starts with another contender, so that a drift in the machine favours none."""
    samples: dict[str, list[dict]] = {contender.label: [] for contender in contenders}
    for number in range(rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            samples[contender.label].append(measure(contender, workload, size, stores))
    return samples
