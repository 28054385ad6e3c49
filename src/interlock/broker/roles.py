"""The role, name and state of an element, after the ARIA mappings for HTML."""

from .documents import CURSOR, FIELDS, Document

Attributes = dict[str, str]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NAMED_BY_CONTENT = _words("""
    button checkbox clickable heading link menuitem menuitemcheckbox menuitemradio option radio switch tab treeitem
""")
TAKING_TEXT = _words("textbox searchbox spinbutton combobox")
INTERACTIVE = (NAMED_BY_CONTENT - {"heading"}) | TAKING_TEXT | _words("canvas listbox slider")
GROUPING = _words("""
    alert alertdialog article banner complementary contentinfo dialog form grid group iframe list listitem log main
    menu menubar navigation radiogroup region row search status table tablist tabpanel toolbar tooltip tree
""")
_KNOWN = INTERACTIVE | GROUPING | _words("heading img progressbar")
_OF_TAG = {
    **{"ARTICLE": "article", "ASIDE": "complementary", "BUTTON": "button", "CANVAS": "canvas", "DIALOG": "dialog"},
    **{"FIELDSET": "group", "FOOTER": "contentinfo", "FORM": "form", "FRAME": "iframe", "HEADER": "banner"},
    **{"IFRAME": "iframe", "IMG": "img", "LI": "listitem", "MAIN": "main", "METER": "progressbar", "NAV": "navigation"},
    **{"OL": "list", "OUTPUT": "status", "PROGRESS": "progressbar", "SEARCH": "search", "SUMMARY": "button"},
    **{"TABLE": "table", "TEXTAREA": "textbox", "TR": "row", "UL": "list"},
    **{f"H{level}": "heading" for level in range(1, 7)},
}
_OF_INPUT = {
    **dict.fromkeys(("button", "file", "image", "reset", "submit"), "button"),
    **{"checkbox": "checkbox", "number": "spinbutton", "radio": "radio", "range": "slider", "search": "searchbox"},
}
_TYPES_WORTH_SAYING = _words("color date datetime-local file month password time week")
_ARIA_STATES = ("checked", "pressed", "selected", "expanded", "disabled", "required", "invalid", "readonly")
_MAX_CLICKABLE_NODES = 24
"""A larger element that listens for clicks does so on behalf of what is inside it."""


def role_of(document: Document, node: int, attributes: Attributes) -> str | None:
    tag = document.tags[node]
    if attributes:
        if "role" in attributes and tag not in ("IFRAME", "FRAME"):
            given = attributes["role"].lower().split()
            if role := next((each for each in given if each in _KNOWN), None):
                return role
            if {"none", "presentation"} & set(given) and tag not in (*FIELDS, "A", "BUTTON"):
                return None
        if tag in ("A", "AREA") and "href" in attributes:
            return "link"
        if attributes.get("contenteditable", "false").lower() != "false":
            return "textbox"
    if tag == "INPUT":
        return _OF_INPUT.get(attributes.get("type", "").lower(), "textbox")
    if tag == "SELECT":
        return "listbox" if "multiple" in attributes else "combobox"
    return _OF_TAG.get(tag)


def looks_clickable(document: Document, node: int, attributes: Attributes) -> bool:
    """For what a page makes into a button without saying so."""
    if document.tags[node] in ("HTML", "BODY") or (document.tags[node] == "LABEL" and node in document.controls):
        return False
    if document.style(node, CURSOR) == "pointer":
        return document.style(document.parents[node], CURSOR) != "pointer"
    small = document.ends[node] - node <= _MAX_CLICKABLE_NODES
    return small and (node in document.listening or attributes.get("tabindex") == "0")


def fallback_name(document: Document, node: int, attributes: Attributes) -> str:
    """For an element with neither a label nor content."""
    tag, kind = document.tags[node], attributes.get("type", "").lower()
    if tag == "INPUT" and kind in ("button", "reset", "submit"):
        return attributes.get("value") or kind.title() * (kind != "button")
    if tag in ("FIELDSET", "TABLE"):
        first = range(node + 1, min(node + 4, document.ends[node]))
        for caption in (each for each in first if document.tags[each] in ("LEGEND", "CAPTION")):
            return document.text_of(caption)
    given = attributes.get("alt") or attributes.get("title") or attributes.get("placeholder")
    return given or "Choose File" * (tag == "INPUT" and kind == "file")


def states_of(document: Document, node: int, attributes: Attributes) -> list[str]:
    """Only words of our own, since they are shown without quotes."""
    tag, states = document.tags[node], []
    if tag == "INPUT" and (kind := attributes.get("type", "").lower()) in _TYPES_WORTH_SAYING:
        states.append(f"type={kind}")
    if tag == "INPUT" and node in document.chosen:
        states.append("checked")
    if tag == "SUMMARY":
        states.append("expanded" if "open" in document.attributes(document.parents[node]) else "collapsed")
    if tag in ("H1", "H2", "H3", "H4", "H5", "H6"):
        states.append(f"level={tag[1]}")
    if tag in (*FIELDS, "BUTTON"):
        states += [each for each in ("disabled", "required", "readonly", "multiple") if each in attributes]
        if _in_disabled_group(document, node):
            states.append("disabled")
    if any(name.startswith("aria-") for name in attributes):
        states += [each for each in _ARIA_STATES if attributes.get(f"aria-{each}") == "true"]
        states += ["collapsed"] * (attributes.get("aria-expanded") == "false")
        states += ["mixed"] * (attributes.get("aria-checked") == "mixed")
    return list(dict.fromkeys(states)) if states else states


def _in_disabled_group(document: Document, node: int) -> bool:
    while (node := document.parents[node]) > 0 and document.tags[node] != "LEGEND":
        if document.tags[node] == "FIELDSET" and "disabled" in document.attributes(node):
            return True
    return False
