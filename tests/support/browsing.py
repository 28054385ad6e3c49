"""Driving the browser tools from a test, one real effect at a time."""

import contextlib
import itertools
import threading
from typing import ClassVar

import psutil

from interlock import workflow
from interlock.broker.link import Link
from interlock.broker.viewing import Viewer
from interlock.core.records import Conversation
from interlock.machine.folders import Folders
from interlock.tools import browser
from support.waiting import until

ALLOW_ALL = '[[rule]]\nname = "all"\ndecision = "allow"\nwhen = "true"\n'


def ref(snapshot, name, role=None):
    found = [each.ref for each in snapshot.elements if each.name == name and role in (None, each.role)]
    assert len(found) == 1, f"{name!r} is not there exactly once:\n{snapshot.text}"
    return found[0]


@workflow
def obey(number: int) -> None:
    Puppet.all[number].serve()


class Puppet:
    """An execution that calls the tools that the test calls on it: `puppet.open(url)`. A replay calls them again."""

    all: ClassVar[dict] = {}
    _numbers = itertools.count()

    def __init__(self, runtime, conversation=None):
        self.runtime, self._calls, self._outcomes = runtime, [], {}
        self._more = threading.Condition()
        Puppet.all[number := next(self._numbers)] = self
        self.handle = runtime.options(conversation=conversation).start(obey, number)
        self.people = People(runtime, self.handle.snapshot().conversation_id)

    def serve(self):
        for at in itertools.count():
            with self._more:
                self._more.wait_for(lambda: len(self._calls) > at)  # noqa: B023
            if self._calls[at] is None:
                return
            try:
                self._outcomes[at] = self._calls[at]()
            except Exception as error:
                self._outcomes[at] = error

    def begin(self, tool, *args, **kwargs):
        """Returns a function that waits for the outcome."""
        at = self._add(lambda: tool(*args, **kwargs))

        def outcome():
            until(lambda: at in self._outcomes, pause=0.001)
            if isinstance(self._outcomes[at], Exception):
                raise self._outcomes[at]
            return self._outcomes[at]

        return outcome

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.begin(getattr(browser, name), *args, **kwargs)()

    def visit(self, url):
        self.open(url)
        return self.snapshot()

    def end(self):
        self._add(None)
        return self.handle.wait(60)

    def _add(self, call):
        with self._more:
            self._calls.append(call)
            self._more.notify_all()
            return len(self._calls) - 1


class People:
    """The viewer's methods for one conversation."""

    def __init__(self, runtime, conversation_id):
        self.folders = folders_of(runtime)
        self.conversation = runtime._parts.journal.read(lambda reader: reader.get(Conversation, conversation_id))
        self.folder, self.workspace = self.folders.of(self.conversation), self.folders.workspace(self.conversation).root
        self._viewer = Viewer(self.folders)

    def __getattr__(self, name):
        return lambda *args, **kwargs: getattr(self._viewer, name)(self.conversation, *args, **kwargs)


def folders_of(runtime):
    return Folders(runtime.settings, runtime._parts.journal.signer)


def broker_of(runtime):
    return psutil.Process(Link(folders_of(runtime).shared).pid())


def family_of(broker):
    """It and all that it has started, also what has left its tree, as Chromium's crash handlers do."""
    chromium = broker.children()
    scratch = {word.split("=")[1].removesuffix("/profile") for word in _words(chromium) if "user-data-dir=" in word}
    strays = [each for each in psutil.process_iter() if any(folder in " ".join(_words([each])) for folder in scratch)]
    return list({broker, *broker.children(recursive=True), *strays})


def have_ended(processes):
    def has_ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, processes))


def renderers_of(runtime):
    return [each for each in broker_of(runtime).children(True) if "--type=renderer" in " ".join(_words([each]))]


def crash_pages(runtime):
    """Kills the renderers of this test's own broker."""
    for each in renderers_of(runtime):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()


def _words(processes):
    for each in processes:
        with contextlib.suppress(psutil.Error):
            yield from each.cmdline()
