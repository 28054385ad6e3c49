"""A conversation at the terminal. All of its state is in the journal, so leaving loses nothing."""

import shlex
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rich.text import Text

from ..agents import Agent, Message
from ..core.errors import CommandRejected, StoreUnavailable, UsageError
from ..core.text import shorten, suggestion
from ..core.values import Limits
from . import views
from .arguments import parse_arguments
from .following import Follower, blocker
from .foreground import stop_lines, try_again
from .invocation import AnyHandle, Backend, Exit, Invocation
from .keyboard import Keyboard
from .progress import Feed, Progress
from .screen import Flowing, prose, table, text, wrapped
from .stopping import Stop, attending

_COMMANDS = {
    "/call": "TOOL [ARG...]: call a tool yourself",
    "/compact": "shorten what the model is shown",
    "/pause": "stop before the next effect",
    "/continue": "go on with a paused or waiting turn",
    "/cancel": "end the turn; it undoes nothing",
    "/help": "this list; start with // to send a message that begins with /",
    "/quit": "leave; so do Ctrl-D and Ctrl-C",
}
_MESSAGES_RECALLED = 20
_POLL_SECONDS = 0.05


def tool_arguments(agent: Agent[Any], tool: str, words: Sequence[str], limits: Limits) -> dict[str, Any]:
    """The words as the JSON arguments of a forced call."""
    plain = {}
    if tool in agent.tools:
        signature = agent.tools[tool].operation.signature
        args, kwargs = parse_arguments(signature, words)
        bound = signature.bind(tuple(args), kwargs)
        given = {name: value for name, value in bound.items() if value is not signature.parameters[name].default}
        plain = signature.to_plain(
            {name: given[name] for name in agent.tools[tool].parameters if name in given}, limits
        )
    agent.check_call(tool, plain)
    return plain


class Partner(NamedTuple):
    """An agent that was imported, or that a server has."""

    address: Any
    """What a conversation takes for it."""
    program: str
    """Its durable name."""
    tools: Sequence[str]
    tool_arguments: Callable[[str, Sequence[str]], dict[str, Any]]


class Chat:
    _stop: Stop

    def __init__(self, cli: Invocation, runtime: Backend, agent: Partner, conversation_id: str) -> None:
        self._cli = cli
        self._screen = cli.err
        self._runtime = runtime
        self._agent = agent
        self._conversation = runtime.conversation(conversation_id)
        self._keyboard = Keyboard()
        self._feed = Feed()
        self._follower: Follower | None = None
        self._typed_ahead: deque[str] = deque()
        self._code = Exit.OK

    def hold(self) -> int:
        if self._cli.interactive:
            self._screen.lines(self._recollection())
        unfinished = [self._watching(handle) for handle in self._conversation.unfinished()]
        feed = self._feed if self._cli.interactive else None
        with attending(self._runtime, self._screen, self._conversation.id, feed) as self._stop:
            try:
                self._follow(unfinished)
                while self._goes_on():
                    self._take(self._next_line())
            except EOFError:
                pass
        with self._cli.runtime() as runtime:
            conversation = runtime.conversation(self._conversation.id)
            if self._cli.json:
                self._cli.emit({"conversation_id": conversation.id, "messages": conversation.messages()})
            elif conversation.unfinished():
                where = "at the server" if self._cli.server else "when you open this chat again"
                self._screen.line((f"A turn is unfinished. It goes on {where}.", "dim"))
        return self._stop.exit_code if self._stop.requested else Exit.OK if self._cli.interactive else self._code

    def _goes_on(self) -> bool:
        """With no terminal, the lines after a turn that did not complete are not sent."""
        return not self._stop.requested and (self._cli.interactive or self._code == Exit.OK)

    def _recollection(self) -> Iterator[Text]:
        about = f"  conversation {self._conversation.id} · /help lists commands"
        yield text((self._agent.program, "bold"), (about, "dim"))
        messages = [each for each in self._conversation.messages() if each.text and each.kind != "reminder"]
        if (older := len(messages) - _MESSAGES_RECALLED) > 0:
            yield text((f"({older} earlier messages)", "dim"))
        yield from map(_recalled, messages[-_MESSAGES_RECALLED:])

    # Reading.

    def _next_line(self) -> str:
        if self._typed_ahead:
            return self._typed_ahead.popleft()
        if not self._cli.interactive:
            return self._read_line(lambda: None)
        self._screen.line()
        with self._keyboard.unechoed(), self._screen.live() as live:
            line = self._read_line(lambda: live.update(wrapped(_from_you(self._keyboard.draft)), refresh=True))
        self._screen.line(_from_you(line))
        return line

    def _read_line(self, show: Callable[[], None]) -> str:
        shown = None
        while not self._stop.requested:
            if shown != (shown := self._keyboard.draft):
                show()
            if (line := self._keyboard.poll(_POLL_SECONDS)) is not None:
                return line
        raise EOFError

    # Acting.

    def _take(self, line: str) -> None:
        self._cli.saved = None
        try:
            earlier = {each.id: self._watching(each) for each in self._conversation.unfinished()}
            if handle := self._start(line):
                if self._cli.server:
                    self._cli.saved = f"The last line was saved. `interlock show {handle.id}` shows its turn."
                new = [] if handle.id in earlier else [self._watching(handle, new=True)]
                if new and earlier:
                    self._screen.line(("» ", "magenta"), ("Queued behind the unfinished turn.", "dim"))
                self._follow([*earlier.values(), *new])
        except (UsageError, CommandRejected, StoreUnavailable) as error:
            if not self._cli.interactive:
                raise
            self._screen.error(self._cli.explained(error), error.code)

    def _start(self, line: str) -> "AnyHandle | None":
        """Acts on a line, and returns the turn to follow."""
        command, _, rest = line.strip().partition(" ")
        if not command:
            return None
        if not _is_command(line):
            return self._conversation.send(self._agent.address, _unescaped(line))
        match command:
            case "/quit" | "/exit":
                raise EOFError
            case "/help":
                self._screen.lines(table([((name, "cyan"), meaning) for name, meaning in _COMMANDS.items()]))
                return None
            case "/compact":
                return self._conversation.compact(self._agent.address)
            case "/call":
                return self._call(rest)
            case "/pause" | "/continue" | "/cancel":
                return self._control(command)
        raise UsageError(
            f"There is no command {shorten(command, 40)}.{suggestion(command, _COMMANDS)} /help lists them."
        )

    def _call(self, line: str) -> AnyHandle:
        try:
            tool, *words = shlex.split(line)
        except ValueError:
            tools = ", ".join(self._agent.tools) or "none"
            raise UsageError(f"Type /call TOOL [ARG...], with every quote closed. The tools: {tools}.") from None
        plain = self._agent.tool_arguments(tool, words)
        return self._conversation.call(self._agent.address, tool, plain)

    def _control(self, command: str) -> AnyHandle:
        if not (unfinished := self._conversation.unfinished()):
            raise UsageError(f"No turn is under way, so there is nothing to {command[1:]}.")
        busy = unfinished[0]
        if command == "/cancel":
            busy.cancel()
        elif command == "/pause":
            busy.pause()
        elif busy.snapshot().status == "paused":
            busy.resume()
        return busy

    def _interject(self, line: str) -> None:
        """A line that is typed while the agent works."""
        assert self._follower is not None
        if not line.strip():
            return
        self._screen.line(_from_you(line))
        try:
            if not _is_command(line):
                self._runtime.handle(self._follower.execution_id).steer(_unescaped(line))
                self._screen.line(("» ", "magenta"), ("Received. The agent sees it before its next decision.", "dim"))
            elif line.split()[0] in ("/call", "/compact"):
                self._typed_ahead.append(line)
            else:
                self._start(line)
        except (UsageError, CommandRejected, StoreUnavailable) as error:
            if _is_command(line) or not isinstance(error, CommandRejected):
                self._screen.error(self._cli.advice.within(str(error)), error.code)
            else:
                self._typed_ahead.append(line)  # The turn ended first, so this is the next message.

    def _command_at_question(self, line: str) -> bool:
        """Only the commands' own names count here, since an answer may begin with a slash."""
        if known := line.strip().partition(" ")[0] in (*_COMMANDS, "/exit"):
            self._interject(line.strip())
        return known

    # Following.

    def _watching(self, handle: AnyHandle, *, new: bool = False) -> Follower:
        keyboard = self._keyboard if self._cli.interactive else None
        progress = Progress(self._runtime, self._screen, self._feed, handle.id, new=new)
        return Follower(self._cli, self._runtime, progress, keyboard)

    def _follow(self, followers: list[Follower]) -> None:
        for self._follower in followers:
            try_again(self._runtime, self._follower.execution_id)
            self._follower.follow(
                self._stop, self._interject if self._cli.interactive else None, self._command_at_question
            )
            if self._stop.requested or not self._conclude(self._follower):
                return

    def _conclude(self, follower: Follower) -> bool:
        """Says how a turn stopped. True if it has ended."""
        state = self._runtime.handle(follower.execution_id).snapshot()
        self._code = Exit.OK if state.status == "completed" else Exit.FAILED if state.ended else Exit.NEEDS_PERSON
        if state.status != "completed":
            self._screen.lines(stop_lines(self._cli, blocker(self._runtime, state)))
            if self._cli.interactive and not state.ended:
                self._screen.line(("Here, /continue goes on with it and /cancel ends it.", "dim"))
        elif not self._cli.json:
            self._cli.out.lines(follower.result_lines(state.result))
        if state.status == "completed" and state.program == f"{self._agent.program}/compact":
            self._screen.line(("Compacted. The model is now shown this summary.", "dim"))
        for steer in (
            each for each in state.receipts if state.ended and (each.kind, each.state) == ("steer", "accepted")
        ):
            self._screen.line(("The turn ended before it saw: ", "yellow"), steer.payload["text"])
        return state.ended


def _is_command(line: str) -> bool:
    return line.startswith("/") and not line.startswith("//")


def _unescaped(line: str) -> str:
    return line.removeprefix("/")


def _from_you(line: str) -> Text:
    return text(("you> ", "bold blue"), prose(line))


def _recalled(message: Message) -> Text:
    state = text((f" ({message.state.replace('_', ' ')})" * (message.state != "done"), "yellow"))
    state.append(" (withheld from the model)" * bool(message.blocked), "yellow")
    if message.role == "user":
        return text(Text("\n"), _from_you(message.text), state)
    if message.call:
        arguments = message.call.arguments if isinstance(message.call.arguments, dict) else {}
        return text("· ", views.call(message.call.name, arguments), (f" → {shorten(message.text, 60)}", "dim"), state)
    if message.kind == "summary":
        return Flowing(text(), text(prose(f"Compacted to: {message.text}", "dim"), state))
    return Flowing(text(), text(prose(message.text), state))
