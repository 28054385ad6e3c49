"""What a command gets: its variables, and bubblewrap's walls where the system has them."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..settings import Settings
from .supervised import Launch

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_FROM_ETC = (
    *("alternatives", "fonts", "group", "hosts", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime"),
    *("mime.types", "nsswitch.conf", "os-release", "passwd", "protocols", "resolv.conf", "services"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates"),
)
_WALLS = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_INSTALL = "Install bubblewrap, as with `apt install bubblewrap`."


def why_none(settings: Settings) -> str | None:
    """Why commands have no sandbox, if they have none."""
    if settings.sandbox == "off":
        return "The `sandbox` setting is off."
    if sys.platform != "linux":
        return "The sandbox, bubblewrap, exists only on Linux. Run the worker in a container or a virtual machine."
    if not (program := shutil.which("bwrap")):
        return f"`bwrap` is not on the PATH. {_INSTALL}"
    try:
        return _fault_of(program)
    except OSError as error:  # Not remembered: the worker may only be short of descriptors for a moment.
        return f"{program} cannot be run: {error.strerror}. {_INSTALL}"


@functools.cache
def _fault_of(program: str) -> str | None:
    trial = [program, *_WALLS, *_system_mounts(), "/bin/sh", "-c", ":"]
    done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        return f"bubblewrap does not work here ({done.stderr.strip()}). Let it create user namespaces."
    return None


def launch_for(
    command: str,
    workspace: Path,
    private: list[Path],
    settings: Settings,
    *,
    sandboxed: bool,
    network: bool,
    timeout: float | None,
) -> Launch:
    programs = [str(Path(sys.executable).parent), "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]
    variables = {
        "PATH": os.pathsep.join(programs) if sandboxed else os.environ.get("PATH", os.defpath),
        "HOME": "/tmp" if sandboxed else str(workspace),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        **{name: os.environ[name] for name in settings.command_variables if name in os.environ},
    }
    argv = [shutil.which("bash", path=os.defpath) or "/bin/sh", "-c", "--", command]
    if sandboxed:
        walls = [*_WALLS, *["--share-net"] * network, *_system_mounts(), *_own_mounts(workspace, private, settings)]
        argv = [shutil.which("bwrap") or "bwrap", *walls, "--", *argv]
    return Launch(argv, str(workspace), variables, settings.max_output_bytes, timeout, sandboxed)


def _system_mounts() -> list[str]:
    mounts = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in map(Path, _SYSTEM):
        mounts += ["--symlink", str(path.readlink()), str(path)] if path.is_symlink() else _read_only(path)
    return mounts + [word for name in _FROM_ETC for word in _read_only(Path("/etc", name))]


def _own_mounts(workspace: Path, private: list[Path], settings: Settings) -> list[str]:
    """The workspace keeps its path, so that paths and links mean the same inside and outside."""
    here = Path.cwd()
    pythons = [Path(each) for each in (sys.base_prefix, sys.prefix) if not here.is_relative_to(Path(each).resolve())]
    extra = [*pythons, *(Path(each).expanduser().absolute() for each in settings.sandbox_paths)]
    # An application in /usr/src, say, would otherwise show its source and its .env file.
    mounts = ["--tmpfs", str(here)] if any(here != Path(top) and here.is_relative_to(top) for top in _SYSTEM) else []
    mounts += [word for path in extra for word in _read_only(path)]
    for shown in (*map(Path, _SYSTEM), *extra):
        for secret in (each for each in private if each.exists() and each.is_relative_to(shown.resolve())):
            inside = str(shown / secret.relative_to(shown.resolve()))
            mounts += ["--tmpfs", inside] if secret.is_dir() else ["--ro-bind", os.devnull, inside]
    return [*mounts, "--bind", str(workspace), str(workspace), "--chdir", str(workspace)]


def _read_only(path: Path) -> list[str]:
    return ["--ro-bind-try", str(path), str(path)]
