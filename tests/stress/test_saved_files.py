"""A file as an editor, a shell or a web page leaves it reads like a clean one, or its refusal names the cause."""

import re

import pytest
from stress.files import KINDS, POLICY, SERVERS, SKILL

from interlock import UsageError

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
STRICT = [name for name in KINDS if name != "skill"]

HARMLESS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 3),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "no final newline": str.rstrip,
    "blank lines around": lambda text: f"\n \n{text}\n\n",
    "all at once": lambda text: "\ufeff" + text.replace("\n", " \t\r\n").rstrip(),
}


def curled(text):
    return re.sub(r'"([^"\n]*)"', r"“\1”", text)


@each_kind
@pytest.mark.parametrize("saved", HARMLESS.values(), ids=list(HARMLESS))
def test_it_reads_like_a_clean_one(kind, saved):
    assert kind.read(saved(kind.clean)) == kind.read(kind.clean)


@each_kind
def test_a_file_in_the_windows_code_page_is_to_be_saved_as_utf_8(kind):
    with pytest.raises(UsageError, match=r"(?i)save it as UTF-8"):
        kind.read(kind.clean.encode("cp1252"))


@each_kind
def test_utf_16_from_powershell_is_read_or_to_be_saved_as_utf_8(kind):
    saved = kind.clean.replace("\n", "\r\n").encode("utf-16")
    if kind is KINDS["servers"]:  # JSON's own reader knows it.
        assert kind.read(saved) == kind.read(kind.clean)
    else:
        with pytest.raises(UsageError, match=r"(?i)save it as UTF-8"):
            kind.read(saved)


@each_kind
def test_a_line_that_powershell_appended_in_utf_16_is_to_be_saved_as_utf_8(kind):
    with pytest.raises(UsageError, match=r"(?i)UTF-16.*save it as UTF-8"):
        kind.read(kind.clean.encode() + "# More.\r\n".encode("utf-16-le"))


@pytest.mark.parametrize("name", STRICT)
@pytest.mark.parametrize(
    ("pasted", "cause"),
    [(curled, "curly quote"), (lambda text: re.sub(r'(?<=[=:]) "', '\xa0"', text), "no-break space")],
    ids=["curly quotes", "no-break spaces"],
)
def test_what_a_word_processor_put_in_is_named(name, pasted, cause):
    with pytest.raises(UsageError, match=cause):
        KINDS[name].read(pasted(KINDS[name].clean))


def test_curly_quotes_inside_a_condition_are_named():
    with pytest.raises(UsageError, match=r"Rule 1 .*curly quote"):
        KINDS["policy"].read(POLICY.replace('"refund"', "“refund”"))


def test_curly_quotes_inside_text_are_text_and_are_not_blamed_for_another_mistake():
    policy = POLICY.replace("Not from Köln.", "Say “no”.")
    assert KINDS["policy"].read(policy)[1].message == "Say “no”."
    with pytest.raises(UsageError, match="line 4") as refusal:
        KINDS["policy"].read(policy.replace('"allow"', "allow"))
    assert "curly" not in str(refusal.value)


@pytest.mark.parametrize("text", [SKILL, SKILL.replace("false", "true")], ids=["offered", "kept from models"])
def test_a_skill_with_curly_quotes_reads_like_a_clean_one(text):
    """To YAML they are letters, so nothing would be refused, and “true” would not be true."""
    assert KINDS["skill"].read(curled(text)) == KINDS["skill"].read(text)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_server_list_may_have_a_comment_and_a_comma_at_the_end_of_every_line(newline):
    lines = [line + "," * (line[-1] not in "{,") for line in SERVERS.splitlines()[:-1]]
    text = "".join(f'/* a "b */ {line} // It\'s "new", /* or not{newline}' for line in lines) + "} // The end"
    assert KINDS["servers"].read(text) == KINDS["servers"].read(SERVERS)
