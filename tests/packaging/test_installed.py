import zipfile
from pathlib import Path

import interlock


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    package = Path(interlock.__file__).parent
    sources = {
        file.relative_to(package.parent).as_posix()
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {"interlock/py.typed", "interlock/journal/migrations/0001_initial.sql"} < sources
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
