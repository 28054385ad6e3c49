"""Capabilities for files, commands and a browser. An agent takes single ones, or `files`, `commands` and `browser`."""

from . import browser, commands, files
from .commands import list_processes, read_output, run_command, stop_process, wait_for_process
from .files import edit_file, list_files, read_file, search_files, write_file
from .processes import ProcessResult
from .updating import update_worker

__all__ = [
    "ProcessResult",
    "browser",
    "commands",
    "edit_file",
    "files",
    "list_files",
    "list_processes",
    "read_file",
    "read_output",
    "run_command",
    "search_files",
    "stop_process",
    "update_worker",
    "wait_for_process",
    "write_file",
]
