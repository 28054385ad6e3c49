"""The installed packages that code uses."""

import functools
import sys
from collections.abc import Mapping


@functools.cache
def packages_of(module: str) -> tuple[str, ...]:
    top = module.partition(".")[0]
    if not top or top in sys.stdlib_module_names or top == "interlock":
        return ()
    return (top,) if version_of(top) else tuple(sorted(set(_by_module().get(top, ()))))


@functools.cache
def _by_module() -> Mapping[str, list[str]]:
    from importlib import metadata

    return metadata.packages_distributions()


_versions: dict[str, str] = {}


def version_of(package: str) -> str | None:
    """The version that this process first saw. A missing package is looked for again, since it may be installed."""
    if package not in _versions:
        from importlib import metadata

        try:
            _versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            return None
    return _versions[package]


def major(version: str) -> str:
    return version.partition(".")[0]
