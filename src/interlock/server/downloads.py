"""An open file as a response."""

import contextlib
import os
from typing import IO, Any

from starlette.responses import StreamingResponse

ZIP = "application/zip"
CHUNK_BYTES = 1 << 18


class Download(StreamingResponse):
    """Closes the file, or else what `held` holds, however the download ends."""

    def __init__(self, file: IO[bytes], name: str, media_type: str, held: contextlib.ExitStack | None = None) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        headers = {"Content-Length": str(size), "Content-Disposition": f'attachment; filename="{name}"'}
        super().__init__(iter(lambda: file.read(CHUNK_BYTES), b""), headers=headers, media_type=media_type)
        self._held = held or file

    async def __call__(self, *exchange: Any) -> None:
        with self._held:
            await super().__call__(*exchange)
