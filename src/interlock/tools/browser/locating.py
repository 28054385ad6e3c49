"""Finding Chromium on this machine."""

import os
import shutil
from pathlib import Path

from ...broker.errors import BrowserUnavailable
from ...broker.link import check_platform

_USUAL = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_INSTALL = "Install Chromium, with `apt install chromium` on Debian for instance, or Google Chrome"


def find_browser(chosen: str | None) -> str:
    check_platform()
    for name in [chosen] if chosen else _USUAL:
        if found := shutil.which(os.path.expanduser(name)):  # noqa: PTH111
            return str(Path(found).absolute())
    if chosen:
        raise BrowserUnavailable(
            f"The `browser` setting names {chosen}, which is not a program on this machine. {_INSTALL}, and correct "
            "or remove the setting."
        )
    raise BrowserUnavailable(f"No browser was found on PATH. {_INSTALL}, or give its path in the `browser` setting.")
