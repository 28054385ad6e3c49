"""Any input to a parser of ours gives a value or an `InterlockError`. FUZZ_EXAMPLES sets the number of examples."""

import base64
import contextlib
import dataclasses
import enum
import json
import os
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal
from unittest import mock
from uuid import UUID

import pydantic
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from stress.files import KINDS, MANIFEST, SKILL

from interlock import InterlockError, ask, step, workflow
from interlock.cli import arguments, times
from interlock.core.origins import origin_of, pattern_of
from interlock.core.signatures import Signature
from interlock.core.values import Limits, codec_for, dump
from interlock.evidence.audit import verify_export
from interlock.gateway import frames, wire
from interlock.governance.conditions import Batch, Condition, ConditionFailed, Facts
from interlock.governance.policy import variables
from interlock.plugins import archive
from interlock.plugins.manifest import read_contents
from interlock.settings import Settings, load_settings

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "50"))
fuzz = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # An example is a few edits already, and shrinking one takes minutes.
    suppress_health_check=list(HealthCheck),
)
pytestmark = [pytest.mark.timeout(180 + EXAMPLES), pytest.mark.filterwarnings("ignore:Generating overly large repr")]

DEEP = "[" * 5000
AWKWARD = [
    *"\"'\\[]{}(),:=.#-*&!|>~%@?/ \t\r\n\0\x1b\ufeff\u2028é“²٣",
    *("", "null", "true", "nan", "inf", "-1", "0", "1e999", "1e-999", "2147483648", "9" * 30, "9" * 5000, "0x"),
    *("\\u0000", "\\ud800", "\\UFFFFFFFF", '"""', "/*", "//", "${", "---", "~nobody-here", "1979-05-27", "x" * 300),
    *("[]", "{}", DEEP, DEEP + "]" * 5000, "[" * 300 + "]" * 300, '{"a":' * 5000),
]
NOT_UTF_8 = "\udcff"  # How Python passes on such a byte of an argument or a variable.
awkward = st.sampled_from([*AWKWARD, NOT_UTF_8])
words = awkward | st.lists(awkward | st.text(max_size=4), max_size=3).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | words


def data_with(keys):
    return st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


def encoded(text):
    return text.encode(errors="surrogateescape")


def damaged(clean):
    """Random bytes would seldom get past a parser's first check, so these are a few edits away from good ones."""
    clean = encoded(clean) if isinstance(clean, str) else clean
    inserts = words.map(encoded) | st.binary(max_size=4)
    anywhere = st.tuples(st.sampled_from(range(len(clean) + 1)), st.sampled_from([0, 1, 4, 20, None]))
    tokens = [found for token in (rb'"[^"]*"', rb"[\w.~/-]+") for found in re.finditer(token, clean)]
    edits = st.tuples(anywhere | st.sampled_from([(each.start(), len(each[0])) for each in tokens]), inserts)

    def edited(edits):
        result = bytearray(clean)
        for (at, length), insert in edits:
            result[at : at + (len(insert) if length is None else length)] = insert
        return bytes(result)

    return (st.tuples(edits) | st.lists(edits, min_size=2, max_size=3)).map(edited)


def damaged_text(clean):
    return damaged(clean).map(lambda data: data.decode(errors="surrogateescape"))


@contextlib.contextmanager
def value_or_refusal():
    try:
        yield
    except InterlockError as error:
        assert " " in str(error), f"{error!r} explains nothing"


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_files(kind):
    @fuzz
    @given(damaged(kind.clean))
    @example(f"a = {DEEP}")
    @example(DEEP)
    def check(content):
        with value_or_refusal():
            kind.read(content)

    check()


@fuzz
@given(words)
@example(DEEP)
@example(NOT_UTF_8)
@example("~\0")
def test_settings_in_variables(text):
    for name in Settings.__struct_fields__:
        with mock.patch("os.environ", {f"INTERLOCK_{name.upper()}": text}), value_or_refusal():
            load_settings()


@fuzz
@given(data_with(words))
def test_settings_as_keywords(value):
    for name in Settings.__struct_fields__:
        with mock.patch("os.environ", {}), value_or_refusal():
            load_settings(**{name: value})


ENTRY_KEYS = st.sampled_from(
    ["type", "transport", "command", "args", "env", "envFile", "cwd", "url", "headers", "tools"]
)


@fuzz
@given(words, st.sampled_from([{"command": "shop"}, {"url": "https://example.com"}]), ENTRY_KEYS, data_with(words))
@example("shop", {"command": "shop"}, "\ud800", None)
def test_entries_of_a_server_list(name, entry, key, value):
    with value_or_refusal():
        KINDS["servers"].read(json.dumps({"mcpServers": {name: entry | {key: value}}}))


@fuzz
@given(st.sampled_from(["name", "description", "disable-model-invocation"]), words, st.sampled_from(["", '"']))
@example("description", "\\ud800", '"')
@example("description", "\\UFFFFFFFF", '"')
def test_fields_of_a_skill(field, text, quote):
    skill = SKILL.replace("metadata:", f"{field}: {quote}{text}{quote}\nmetadata:")
    with value_or_refusal():
        dump(KINDS["skill"].read(encoded(skill)))  # It becomes a part of a contract.


ATOMS = ["args", "args.a", "args.b", "tainted", "principal", "capability.risk", "x", "null", "true", "int", ".args"]
LITERALS = ["1", "-1", "1u", "0x1F", ".5", "1e3", "'a'", '"("', "b'a'", "r'\\'", "'''a'''", "'\\u00e9'", "[]", "{}"]
FORMS = [
    *(f"$ {operator} $" for operator in ("==", "!=", "<", "in", "&&", "||", "+", "-", "/", "%")),
    *("($)", "!$", "-$", "$ ? $ : $", "[$, $,]", "[,]", "{$: $}", "{$: $,}", "$[$]", "$.a", "$.?a", "$[?$]", "$.`a-b`"),
    *("has($)", "size($)", "$.size()", "int($)", "timestamp($)", "duration($)", "type($)", "max($)", "$.split($)"),
    *("$.matches($)", "$.all(x, $)", "$.map(x, $)", "$.map(x, $, $)", "$.filter($, $)", "$.all()", "$.exists($)"),
    *("T{a: $}", "args{}", "$ // a\n", "$ // a", "$ $"),
]


def filled(form, parts):
    return "".join(piece + part for piece, part in zip(form.split("$"), [*parts[: form.count("$")], ""], strict=True))


conditions = st.recursive(
    st.sampled_from(ATOMS + LITERALS),
    lambda inner: st.builds(filled, st.sampled_from(FORMS), st.tuples(inner, inner, inner)),
    max_leaves=12,
)
json_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)


@fuzz
@given(conditions | damaged_text("args.a.all(x, x.b in ['a', 'b']) || size(args.b) > 1"), json_data, json_data)
@example("args.all()", None, None)
def test_conditions(source, a, b):
    with value_or_refusal():
        condition, given = Condition(source, variables(["capability"]), sent=False), {"a": a, "b": b}
        facts = Facts([condition], {"args": given, "tainted": True, "principal": "a", "capability": {"risk": "low"}})
        with contextlib.suppress(ConditionFailed):
            together = Batch([condition]).hold(facts, given)
            assert together == [condition.holds(facts, given)]


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Line:
    a: Decimal
    b: bytes = b""


class Order(pydantic.BaseModel):
    a: list[Line] = []
    b: "Order | None" = None


ANNOTATIONS = st.sampled_from(
    [
        *(Any, str, int, float, bool, bytes, Decimal, UUID, date, datetime, timedelta, Path, Colour, Line, Order),
        *(int | None, int | str, list[int], set[Any], tuple[int, str], dict[str, Any], dict[int, float], Literal["a"]),
    ]
)
rich_data = data_with(st.sampled_from(["a", "b", 1, None, NOT_UTF_8])) | st.one_of(
    st.binary(), st.decimals(), st.datetimes(), st.timedeltas(), st.sets(scalars), st.builds(Line, scalars, scalars)
)


@fuzz
@given(ANNOTATIONS, rich_data)
def test_a_value_is_refused_or_stored_as_replays_will_read_it(annotation, value):
    codec = codec_for(annotation)
    try:
        body, stored = codec.round_trip(value, Limits())
    except InterlockError:
        return
    assert repr(codec.decode(body)) == repr(stored)


@fuzz
@given(ANNOTATIONS, words.map(encoded) | damaged('{"a": [{"a": "1.5", "b": "AA=="}], "b": null}'))
@example(int, b"9" * 5000)
@example(str, b'"')
def test_stored_values(annotation, body):
    with value_or_refusal():
        codec_for(annotation).decode(body)


@fuzz
@given(ANNOTATIONS, st.lists(words | st.sampled_from(["--", "--first", "--flag", "--first=", "--x"]), max_size=3))
@example(str | None, [NOT_UTF_8])
def test_a_programs_arguments(annotation, given):
    def program(first: annotation, *rest: annotation, flag: bool = False, **others): ...

    with value_or_refusal():
        arguments.parse_arguments(Signature(program, "program"), given)


@fuzz
@given(words | damaged_text("2026-12-01T09:00+01:00") | damaged_text("1.5d"))
def test_the_values_of_options(word):
    arguments.untyped(word)
    arguments.limit_of(word)
    for schema in ({"type": "integer"}, {"type": "array", "items": {"enum": ["a"]}}, {"type": "array", "items": True}):
        arguments.by_schema(schema, word)
    for parse in (arguments.json_option, arguments.lifetime, lambda option, word: times.parse_moment(word, option)):
        with value_or_refusal():
            parse("--option", word)


@fuzz
@given(st.sampled_from(["https://a.example.com:8443", "http://[::ffff:10.0.0.1]:80/", "*.bü.de"]).flatmap(damaged_text))
def test_origins(text):
    if origin := origin_of(text):
        assert origin_of(str(origin)) in (origin, None)
    with value_or_refusal():
        for allowed in load_settings(browser_allowed_origins=[text]).browser_allowed_origins:
            pattern_of(allowed)


PLUGIN = {"plugin.toml": MANIFEST.encode(), "till.py": b"", "skills/refunds/SKILL.md": SKILL.encode()}


@fuzz
@given(damaged(archive.pack(PLUGIN)))
def test_plugin_archives(packed):
    with value_or_refusal():
        read_contents(archive.unpack(packed))


@fuzz
@given(damaged('{"jsonrpc": "2.0", "id": 7, "result": {"content": [{"type": "text", "text": "é"}], "n": 1.5}}'))
def test_messages_of_an_mcp_server(data):
    dump(wire.decode(data))  # What was read goes into the journal.
    wire.replied_to(data, data)


FRAMES = [frames.Result({"a": ["é"]}), frames.Question(1, "ask", {}), frames.Failure("lost", "lost", "It is gone.")]


@fuzz
@given(st.sampled_from(FRAMES).map(dump).flatmap(damaged))
@example(b'{"type": "result", "value": "\xff"}')
@example(b'{"type": "result", "value": ' + DEEP.encode())
def test_frames_of_a_gateway(line):
    with value_or_refusal():
        if isinstance(frame := frames.decode(line), frames.Failure):
            assert isinstance(frames.error_of(frame), InterlockError)


@pytest.fixture
def handle(runtime):
    double = step(lambda number: 2 * number, name="double")
    handle = runtime.options(conversation="talk").start(workflow(lambda: ask(f"{double(1)}?"), name="asking"))
    assert handle.wait(60).needs_person
    return handle


def test_audit_exports(runtime, handle):
    file = Path("audit.jsonl")
    key = runtime.evidence.export(file).public_key
    clean = file.read_bytes()

    def meaning(data):
        return [json.loads(line) for line in data.decode("utf-8-sig").splitlines() if line.strip()]

    @fuzz
    @given(damaged(clean))
    def check(data):
        file.write_bytes(data)
        if verify_export(file, key=key).ok:
            assert meaning(data) == meaning(clean)
        runtime.evidence.verify(against=file)

    check()


def test_paging_cursors(runtime, handle):
    number = st.sampled_from([0, -1, 1.5, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308])
    text = st.sampled_from(["", "\0", "a", "attention", "running", "recent", None])
    lists = [
        *(runtime.executions, runtime.inbox, runtime.activity, runtime.processes.all, runtime.failures.list),
        *(runtime.grants.all, handle.events, handle.effects, handle.relatives, handle.timeline),
        runtime.conversation("talk").messages,
    ]

    @fuzz
    @given(words | st.lists(number | text, max_size=5).map(lambda key: base64.b64encode(dump(key), b"-_").decode()))
    def check(cursor):
        for listing in lists:
            with value_or_refusal():
                listing(cursor=cursor)

    check()
