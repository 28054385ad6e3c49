"""What to tell someone who lacks an optional dependency."""

import contextlib
import json
import shlex
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit


def missing(extra: str, error: ImportError) -> str:
    """The rest of a sentence that begins with what needs it."""
    return f"needs the `{extra}` extra ({error}). Add it with: {install_command(extra)}"


@contextlib.contextmanager
def importing(extra: str, subject: str = "This adapter", refusal: type[Exception] = ImportError) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise refusal(f"{subject} {missing(extra, error)}") from error


def install_command(extra: str) -> str:
    """Names the place that this copy came from, since the bare name is a stranger's on PyPI."""
    from importlib.metadata import distribution
    from urllib.request import url2pathname

    installed = distribution("interlock")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        source = [f"interlock[{extra}] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"]
    elif origin.get("dir_info", {}).get("editable"):
        source = ["-e", f"{url2pathname(urlsplit(origin['url']).path)}[{extra}]"]
    else:
        source = [f"interlock[{extra}] @ {origin['url']}" if origin else f"./interlock[{extra}]"]
    by_uv = (installed.read_text("INSTALLER") or "").strip() == "uv"
    installer = (
        ["uv", "pip", "install", "--python", sys.executable] if by_uv else [sys.executable, "-m", "pip", "install"]
    )
    return shlex.join([*installer, *source])
