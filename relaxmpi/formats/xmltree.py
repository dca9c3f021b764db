"""XML as a `Tree`. Expat reads what surrounds the root element and words the errors; a compiled scanner reads the rest.

An element's KIND is its namespace, and its value the text before its first child. Attributes are items inside it.
"""

from __future__ import annotations

import re
from typing import Any
from xml.parsers import expat

import numpy as np

from relaxmpi.formats.listing import Fault
from relaxmpi.formats.scan import (
    HASH,
    NEWLINE,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    ZERO,
    Ints,
    Text,
    byte,
    byte_set,
    first_bytes,
    packed,
)
from relaxmpi.formats.text import Bytes
from relaxmpi.formats.tree import ATTRIBUTE, END, KIND, NAME, Tree, blank_items
from relaxmpi.formats.words import EMPTY, SEED, number_of, place_of, placed, quoted_number, vocabulary, word_of
from relaxmpi.vector.native import native

NO_NAMESPACE = 0
_OPEN, _CLOSE, _SLASH, _EQUALS, _COLON, _AMPERSAND, _SEMICOLON, _BANG, _ASK, _APOSTROPHE, _X = b"<>/=:&;!?'x"
_PLAIN = byte_set(rb"""[^\0-\x1f<&\]"']""")
_LEGAL = byte_set(rb"[\t\n\r -\xff]")
_WHITE = byte_set(rb"[\t\n\r ]")
_INITIAL = byte_set(rb"[A-Za-z_\x80-\xff]")
_LETTER = byte_set(rb"[-.\w\x80-\xff]")
_HEX = byte_set(rb"[0-9A-Fa-f]")
_ENTITIES, _MEANINGS = tuple(map(packed, ("&lt", "&gt", "&amp", "&quot", "&apos"))), tuple(b"<>&\"'")
_COMMENT, _DASHES, _CDATA, _CDATA_END, _ASK_END = map(packed, ("<!--", "--", "[CDATA[", "]]>", "?>"))
_XML, _XMLNS = packed("xml"), packed("xmlns")
MOST_NAMES = 1 << 13
_MALFORMED, _TOO_MANY = -1, -2  # in the place of a position
# What is kept for each name: its two parts, the prefix that it declares, its namespace as a prefix, and the last
# element that had it as an attribute.
_LOCAL, _PREFIX, _DECLARES, _BOUND, _OWNER = range(5)
_UNPREFIXED = 1


@native
def _after_white(text: Bytes, at: int) -> int:
    while _WHITE[byte(text, at)]:
        at += 1
    return at


@native
def _name(text: Bytes, at: int) -> tuple[int, int]:
    """Where its local part starts, after any prefix, and its end. A malformed name ends where it starts."""
    start = local = at
    while _INITIAL[byte(text, at)]:
        while _LETTER[byte(text, at)]:
            at += 1
        if byte(text, at) != _COLON or local > start:
            return local, at
        local = at = at + 1
    return start, start


@native
def _reference(text: Bytes, at: int, used: int) -> tuple[int, int]:
    """Like the next two, it writes what it reads at `used`, and gives the places after both."""
    end, code = at + 2, 0
    if byte(text, at + 1) == HASH:
        base = 16 if byte(text, end) == _X else 10
        end += base == 16
        while _HEX[byte(text, end)] and (base == 16 or byte(text, end) <= ZERO + 9) and code < 0x110000:
            code, end = code * base + (byte(text, end) & 15) + 9 * (byte(text, end) >> 6), end + 1
    else:
        while end < at + 5 and byte(text, end) != _SEMICOLON:
            end += 1
        for place in range(len(_ENTITIES)):
            code += _MEANINGS[place] * (first_bytes(text, at, end - at) == _ENTITIES[place])
    legal = _LEGAL[min(code, 255)] and not 0xD800 <= code < 0xE000 and code >> 1 != 0x7FFF and code < 0x110000
    if not legal or byte(text, end) != _SEMICOLON:
        return _MALFORMED, used
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)  # bytes of UTF-8
    text[used] = code >> 6 * more | (0xFF80 >> more if more else 0)
    for place in range(more):
        text[used + more - place] = 0x80 | code >> 6 * place & 63
    return end + 1, used + more + 1


@native
def _aside(text: Bytes, at: int, used: int) -> tuple[int, int]:
    """A comment, a CDATA section or a processing instruction."""
    if first_bytes(text, at, 4) == _COMMENT:
        at, closing, length = at + 4, _DASHES, 2
    elif byte(text, at + 1) == _BANG and first_bytes(text, at + 2, 7) == _CDATA:
        at, closing, length = at + 9, _CDATA_END, 3
    else:
        local, end = _name(text, at + 2)
        named = byte(text, at + 1) == _ASK and end > local == at + 2
        apart = _WHITE[byte(text, end)] or first_bytes(text, end, 2) == _ASK_END
        if not (named and apart) or first_bytes(text, local, end - local) | 0x202020 == _XML:
            return _MALFORMED, used
        at, closing, length = end, _ASK_END, 2
    while first_bytes(text, at, length) != closing:
        code = byte(text, at)
        if not _LEGAL[code]:
            return _MALFORMED, used
        text[used] = code
        at, used = at + 1, used + (closing == _CDATA_END and code != RETURN)
    at += length + (closing == _DASHES)
    return at if byte(text, at - 1) == _CLOSE else _MALFORMED, used


@native
def _characters(text: Bytes, at: int, used: int, closing: int) -> tuple[int, int]:
    """Up to the quote that closes an attribute, or up to a tag."""
    while at != _MALFORMED:
        while _PLAIN[byte(text, at)]:
            text[np.uint64(used)] = byte(text, at)
            at, used = at + 1, used + 1
        code = byte(text, at)
        if code == closing:
            if code != _OPEN or (byte(text, at + 1) != _BANG and byte(text, at + 1) != _ASK):
                break
            at, used = _aside(text, at, used)
        elif code == _AMPERSAND:
            at, used = _reference(text, at, used)
        elif code == _OPEN or not _LEGAL[code] or (closing == _OPEN and first_bytes(text, at, 3) == _CDATA_END):
            at = _MALFORMED
        else:
            text[np.uint64(used)] = SPACE if closing != _OPEN and code in (TAB, NEWLINE) else code
            at, used = at + 1, used + (code != RETURN)
    text[np.uint64(used)] = 0
    return at, used


@native
def _learn(text: Bytes, name: int, start: int, local: int, end: int, names: Any) -> None:
    """Takes a new name apart."""
    seed, table, known, uses = names
    lead = first_bytes(text, start, (local - 1 if local > start else end) - start)
    for use in range(_LOCAL, _PREFIX + 1):
        uses[name, use] = number_of(
            text, placed(local, end) if use == _LOCAL else placed(start, local - 1), seed, table, known
        )
    if lead == _XMLNS:
        uses[name, _DECLARES] = uses[name, _LOCAL] if local > start else _UNPREFIXED
    if local > start and lead in (_XML, _XMLNS):  # these need no declaration
        uses[uses[name, _PREFIX], _BOUND] = name


@native
def _value(text: Bytes, at: int, used: int) -> tuple[Any, int, int]:
    """From the end of an attribute's name: its word, and the places after it and after its copy."""
    sign = _after_white(text, at)
    at = _after_white(text, sign + 1)
    if byte(text, sign) != _EQUALS or byte(text, at) not in (QUOTE, _APOSTROPHE):
        return EMPTY, _MALFORMED, used
    word, end = quoted_number(text, at)
    if word >= 0:
        return word, end, used
    end, stop = _characters(text, at + 1, used, byte(text, at))
    return word_of(text, used, stop), end + (end != _MALFORMED), stop + 1


@native
def _start_tag(text: Bytes, at: int, used: int, row: int, names: Any, tree: Any) -> tuple[int, int, int]:
    """Lists an element and its attributes, as they are written. Gives the places after them, their copies and rows."""
    (seed, table, known, uses), (items, values), count = names, tree, row
    while True:
        local, end = _name(text, at)
        if end == at or known[0, 0] >= MOST_NAMES:
            return _MALFORMED if end == at else _TOO_MANY, used, count
        name, word = number_of(text, placed(at, end), seed, table, known), EMPTY
        if not uses[name, _LOCAL]:
            _learn(text, name, at, local, end, names)
        if count > row:
            word, end, used = _value(text, end, used)
            if end == _MALFORMED or uses[name, _OWNER] == row:
                return _MALFORMED, used, count
            uses[name, _OWNER] = row
        items[count, NAME], items[count, KIND], items[count, END], values[count] = name, ATTRIBUTE, count + 1, word
        at, count = _after_white(text, end), count + 1
        if at == end or not _INITIAL[byte(text, at)]:
            return at, used, count


@native
def _qualify(text: Bytes, row: int, stop: int, names: Any, tree: Any, hidden: Ints, declared: int) -> Any:
    """Binds the prefixes that an element declares, and gives it its namespace and local name.

    `hidden` gets each such prefix, its binding until now, and the element. Gives their number, or a fault.
    """
    (seed, table, known, uses), (items, values) = names, tree
    for item in range(row + 1, stop):
        prefix = uses[items[item, NAME], _DECLARES]
        if prefix:
            if max(known[0, 0], declared) >= MOST_NAMES:
                return _TOO_MANY
            if values[item] == EMPTY and prefix != _UNPREFIXED:
                return _MALFORMED
            hidden[declared, 0], hidden[declared, 1], hidden[declared, 2] = prefix, uses[prefix, _BOUND], row
            space = number_of(text, values[item], seed, table, known)
            uses[prefix, _BOUND], declared = NO_NAMESPACE if values[item] == EMPTY else space, declared + 1
    for item in range(row, stop):
        prefix = uses[items[item, NAME], _PREFIX]
        if prefix != _UNPREFIXED and uses[prefix, _BOUND] == NO_NAMESPACE:
            return _MALFORMED
    name = items[row, NAME]
    items[row, NAME], items[row, KIND] = uses[name, _LOCAL], uses[uses[name, _PREFIX], _BOUND]
    return declared


@native
def _end_tag(text: Bytes, at: int, name: int) -> Any:
    """The place after its name, which must be this word, and after any white space."""
    start, length = place_of(name)
    for place in range(0, length, 8):
        if first_bytes(text, at + place, length - place) != first_bytes(text, start + place, length - place):
            return _MALFORMED
    return _after_white(text, at + length)


@native
def _scan(
    text: Bytes,
    at: int,
    used: int,
    seed: int,
    table: Any,
    known: Ints,
    uses: Any,
    items: Any,
    values: Ints,
    stacks: Ints,
) -> Any:
    """From the root's start to its end, which it gives. `opened` has the row and name of each open element."""
    names, tree, opened, hidden = (seed, table, known, uses), (items, values), stacks[0], stacks[1]
    count, depth, declared = np.int64(1), np.int64(0), np.int64(0)
    number_of(text, np.int64(EMPTY), seed, table, known)  # which so becomes _UNPREFIXED
    while depth < MOST_NAMES:
        row, ends = count, byte(text, at + 1) == _SLASH
        if ends:
            row, at = opened[depth, 0], _end_tag(text, at + 2, opened[depth, 1])
        else:
            at, used, count = _start_tag(text, at + 1, used, row, names, tree)
            if at < 0:
                return at
            depth += 1
            opened[depth, 0], opened[depth, 1] = row, known[items[row, NAME], 1]
            declared, ends = _qualify(text, row, count, names, tree, hidden, declared), byte(text, at) == _SLASH
            at += ends
        if min(at, declared) < 0 or byte(text, at) != _CLOSE:
            return min(declared, _MALFORMED)
        if ends:
            items[row, END], depth = count, depth - 1
            while declared and hidden[declared - 1, 2] == row:
                declared -= 1
                uses[hidden[declared, 0], _BOUND] = hidden[declared, 1]
            if not depth:
                return at + 1
        at, stop = _characters(text, at + 1, used, np.int64(_OPEN))
        if at == _MALFORMED:
            return _MALFORMED
        if not ends:
            values[row], used = word_of(text, used, stop), stop + 1
    return _TOO_MANY


class _Reached(Exception):
    """Stops expat at the root element, with its place, or at declarations of the document's own, with None."""


def _root_of(content: memoryview) -> int | None:
    def at_root(*_: object) -> None:
        raise _Reached(parser.CurrentByteIndex)

    def at_doctype(name: str, system: str | None, public: str | None, has_declarations: bool) -> None:
        if has_declarations:
            raise _Reached(None)

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = at_root, at_doctype
    try:
        parser.Parse(content, True)
    except _Reached as reached:
        return reached.args[0]  # type: ignore[no-any-return]
    return None


def _expanded(content: memoryview) -> Text:
    """With the entities and default attributes that it declares written out. Expat refuses a bomb of entities."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(encoding="utf-8"))
        return Text.of(ElementTree.tostring(root, "utf-8"))
    except (ElementTree.ParseError, RecursionError) as error:
        raise expat.ExpatError(str(error)) from None


def _tree(text: Text) -> Tree:
    content = text.codes.data[: text.size]
    start = re.match(rb"\s*", content).end()  # type: ignore[union-attr]
    if (root := _root_of(content[start:])) is None:
        return _tree(_expanded(content[start:]))
    most = text.count(b"<=")
    (items, values), (table, known) = blank_items(most), vocabulary(min(3 * most, MOST_NAMES) + 8)
    uses, stacks = np.zeros((len(known), 5), np.int32), np.empty((2, MOST_NAMES + 1, 3), np.int64)
    end = _scan(text.codes, start + root, text.spare, SEED, table, known, uses, items, values, stacks)
    if end == _TOO_MANY:
        raise Fault(f"it has over {MOST_NAMES} names of elements and attributes, or levels of nesting, the limit")
    if end == _MALFORMED:
        expat.ParserCreate("utf-8", " ").Parse(content[start:], True)
        raise expat.ExpatError("it refers to an entity that it does not declare")  # which expat lets pass under a DTD
    if tail := bytes(content[end:]).strip(b" \t\r\n"):
        expat.ParserCreate("utf-8").Parse(b"<a/>" + b"\n" * (text.line_at(end) - 1) + tail, True)
    return Tree(text, items[: items[1, END]], values, known)


def read_xml(text: Text, kind: str) -> Tree:
    """The root element is row 1."""
    try:
        return _tree(text)
    except expat.ExpatError as error:
        raise Fault(f"this is not a whole {kind} file: {error}") from None
