"""Skills in the Agent Skills format. A skill teaches and never grants: it is only ever text in a query's result."""

import contextlib
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

from ..core.errors import Reported, UsageError
from ..core.text import shorten, storable, suggestion
from ..engine.decorators import capability
from ..engine.operations import Operation

READ_SKILL = "read_skill"
MAX_FILE_BYTES = 2**20

_MAIN = "SKILL.md"
_MAX_FRONT_MATTER = 2**15
_MAX_DESCRIPTION = 1024
_MAX_LISTED = 200
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_UNQUOTED = re.compile(r"""^([\w-]+): +(?=[^\s"'|>])""", re.MULTILINE)
_CURLY_QUOTED = re.compile("[\u201c\u2018]([^\u201c\u201d\u2018]*)[\u201d\u2019]")
_HOW = (
    "Reads a skill: instructions for one kind of task. When a task fits a skill's description, read the skill before "
    "you act. Give `file` to read one of the files that come with it. The skills are:"
)


class Files(Protocol):
    """What lies in one skill's folder."""

    def paths(self) -> Iterator[str]: ...

    def read(self, path: str) -> bytes | None: ...


class Skill(NamedTuple):
    name: str
    description: str
    files: Files
    for_models: bool


class _OnDisk:
    def __init__(self, folder: Path) -> None:
        self._given = folder.absolute()

    @property
    def _folder(self) -> Path:
        """Kubernetes and dotfile managers link each file to a copy of the folder, and move the links to update it."""
        main = Path(os.path.realpath(self._given / _MAIN))
        return main.parent if main.name == _MAIN else self._given.resolve()

    def paths(self) -> Iterator[str]:
        for parent, folders, names in os.walk(folder := self._folder):
            folders[:] = sorted(
                each for each in folders if each[0] != "." and each not in ("__pycache__", "node_modules")
            )
            paths = (Path(parent, name).relative_to(folder).as_posix() for name in sorted(names))
            yield from filter(self._inside, paths)

    def read(self, path: str) -> bytes | None:
        if (found := self._inside(path)) is None:
            return None
        with found.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES + 1)

    def _inside(self, path: str) -> Path | None:
        """The ordinary file that the path leads to, through any link. A hidden one, such as .env, is not offered."""
        try:
            found = ((folder := self._folder) / path).resolve()
            hidden = any(part[0] == "." for part in found.relative_to(folder).parts)
            return found if found.is_file() and not hidden else None
        except (OSError, ValueError, RuntimeError):
            return None


class _InPackage:
    def __init__(self, files: Mapping[str, bytes], folder: str) -> None:
        self._files = {path.removeprefix(folder): body for path, body in files.items() if path.startswith(folder)}

    def paths(self) -> Iterator[str]:
        return iter(sorted(self._files))

    def read(self, path: str) -> bytes | None:
        return self._files.get(str(PurePosixPath(path)))


def load_skills(*folders: str | os.PathLike[str]) -> Operation[..., str]:
    """The capability `read_skill`, for these skills or folders of skills. Of two with one name, the first counts.

    A model is shown each name and description, and reads the rest when it needs it.
    """
    skills: dict[str, Skill] = {}
    problems = []
    for folder in itertools.chain.from_iterable(map(_skill_folders, folders)):
        try:
            skill = _parse(_OnDisk(folder), folder.resolve().name)
            if skills.setdefault(skill.name, skill) is not skill:
                raise ValueError(f"an earlier skill is named {skill.name!r} too")
        except (ValueError, OSError) as error:
            problems.append(f"{folder / _MAIN} is left out: {error}.")
    if not skills:
        raise UsageError(" ".join(problems) or "load_skills() takes the folders that hold the skills.")
    for problem in problems:
        logging.getLogger("interlock").warning("%s", problem)
    return skill_reader(skills.values())


def _skill_folders(given: str | os.PathLike[str]) -> list[Path]:
    folder = Path(given).expanduser()
    folder = folder.parent if folder.name == _MAIN else folder
    if not (found := list(folder.glob(_MAIN)) or sorted(folder.glob(f"*/{_MAIN}"))):
        raise UsageError(
            f"There is no {_MAIN} in {folder}, nor in a folder in it. Name a skill, or a folder of skills."
        )
    return [each.parent for each in found]


def skills_in(files: Mapping[str, bytes]) -> list[Skill]:
    """A plugin's skills, which are the folders in its `skills`. Raises `ValueError` for one that cannot be read."""
    skills: dict[str, Skill] = {}
    for path in sorted(files):
        if found := re.fullmatch(rf"(skills/([^/]+)/){re.escape(_MAIN)}", path):
            try:
                skill = _parse(_InPackage(files, found[1]), found[2])
            except ValueError as error:
                raise ValueError(f"{path} cannot be used: {error}") from None
            if skills.setdefault(skill.name, skill) is not skill:
                raise ValueError(f"two skills are named {skill.name!r}")
    return list(skills.values())


def skill_reader(skills: Iterable[Skill]) -> Operation[..., str]:
    by_name = {skill.name: skill for skill in skills}
    offered = [skill for skill in by_name.values() if skill.for_models]

    def read_skill(name: str, file: str | None = None) -> str:
        if (skill := by_name.get(name)) not in offered or skill is None:
            names = [each.name for each in offered]
            hint = suggestion(name, names) or f" The skills are: {', '.join(names) or 'none'}."
            raise Reported(f"There is no skill {shorten(name, 80)!r}.{hint}")
        try:
            return _text(skill.files, file) if file else _instructions(skill.files)
        except ValueError as error:
            raise Reported(f"The skill {name} cannot be read: {error}.") from None

    read_skill.__doc__ = "\n".join([_HOW, *(f"- {skill.name}: {skill.description}" for skill in offered)])
    return capability(read_skill, operation="query")


def _instructions(files: Files) -> str:
    body = _split(files)[1]
    bundled = list(itertools.islice(filter(_MAIN.__ne__, files.paths()), _MAX_LISTED + 1))
    if not bundled:
        return body
    listed = [*bundled[:_MAX_LISTED], *["and more"] * (len(bundled) > _MAX_LISTED)]
    return f"{body}\n\nFiles of this skill, to read with `file`:" + "".join(f"\n- {each}" for each in listed)


def _text(files: Files, path: str) -> str:
    if (body := files.read(path)) is None:
        raise ValueError(f"there is no file {shorten(path, 120)!r} inside its folder")
    if len(body) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in body:  # PowerShell's >> appends UTF-16 with no mark, which can pass for UTF-8.
            return body.decode("utf-8-sig").replace("\r\n", "\n")
    raise ValueError(f"{path} is not UTF-8 text. If it is in UTF-16 or a code page, save it as UTF-8")


def _split(files: Files) -> tuple[str, str]:
    text = _text(files, _MAIN)
    if not (found := _FRONT_MATTER.match(text, endpos=_MAX_FRONT_MATTER)):
        raise ValueError("it must begin with its name and description between two lines of ---")
    return found[1], text[found.end() :].strip()


def _parse(files: Files, folder_name: str) -> Skill:
    """No field but these three is looked at, so `allowed-tools` and its like have no effect."""
    fields = _fields(_split(files)[0])
    name, description, hidden = (_plain(fields.get(key)) for key in ("name", "description", "disable-model-invocation"))
    name = name or folder_name
    if not isinstance(name, str) or not name.strip().isprintable():
        raise ValueError("its name must be one line of text")
    if not isinstance(description, str) or not description.strip():
        raise ValueError("it needs a description, which tells a model when to read it")
    for_models = not (isinstance(hidden, str) and hidden.strip().lower() == "true")
    return Skill(name.strip(), shorten(" ".join(description.split()), _MAX_DESCRIPTION), files, for_models)


def _plain(value: Any) -> Any:
    """Without a word processor's quotes, which are letters to YAML. A list is not looked into: aliases make it vast."""
    if not isinstance(value, str):
        return value
    return storable(quoted[1] if (quoted := _CURLY_QUOTED.fullmatch(value)) else value)


def _fields(front_matter: str) -> dict[str, Any]:
    import yaml

    front_matter = "\n".join(line.rstrip(" \t") for line in front_matter.split("\n"))  # PyYAML refuses a last tab.
    # Other clients accept `description: Use when: ...`, which is not YAML, and many published skills rely on that.
    problem = "it has no fields"
    for text in (front_matter, _UNQUOTED.sub(r"\1: >-\n ", front_matter)):
        try:
            fields = yaml.load(text, yaml.BaseLoader)  # It makes nothing but text, lists and mappings.
        except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
            problem = getattr(error, "problem", None) or str(error)
        else:
            if isinstance(fields, dict):
                return fields
    raise ValueError(f"its front matter is not YAML ({problem})")
