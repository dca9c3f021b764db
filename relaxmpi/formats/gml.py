"""GML: keys, each with a number, a quoted string or a list of further keys."""

from __future__ import annotations

import re
import sys
from html.entities import name2codepoint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.listing import Fault, Listing, quoted
from relaxmpi.formats.markup import Column, Network, groups, objects, weight_name
from relaxmpi.formats.scan import HASH, NEWLINE, QUOTE, Ints, Text, blank, byte, byte_set, line_end
from relaxmpi.formats.text import Bytes
from relaxmpi.formats.tree import END, KIND, NAME, Tree, blank_items
from relaxmpi.formats.words import EMPTY, SEED, number_of, numbered, placed, real_values, strings, vocabulary, word_of
from relaxmpi.vector.native import native

GML_START = re.compile(r"^[ \t]*graph\s*\[|\bgraph[ \t]*\[(?=\s*(?:node|directed)\b)", re.MULTILINE)
_LIST, _BARE, _STRING = range(3)  # kinds. A string's value starts with its quote, so that "1" is not 1.
_OPEN, _CLOSE = b"[]"
_INITIAL, _LETTER, _IN_BARE = byte_set(rb"[A-Za-z]"), byte_set(rb"\w"), byte_set(rb"[-+.\w]")
_NUMBER = re.compile(
    r"[+-]?(?:(?P<whole>[0-9]{1,4000})|(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(?:e[+-]?[0-9]+)?|inf|nan)", re.I
)
_KEY = re.compile(r"[A-Za-z]\w*")
_ENTITY = re.compile("&(?:([0-9A-Za-z]+)|#([0-9]{1,9})|#x([0-9A-Fa-f]+));")
_UNQUOTED = ("id", "label", "source", "target")  # keys whose text needs no quotes
_LIST_MARK = "_networkx_list_start"  # comes first in a list of one
_DEEPEST, _MOST_KEYS = 100, 1 << 20


@native
def _after_space(text: Bytes, at: int, size: int) -> int:
    while at <= size:
        length = blank(text, at) + (byte(text, at) == NEWLINE)
        if length:
            at += length
        elif byte(text, at) == HASH:
            at = line_end(text, at)
        else:
            break
    return at


@native
def _scan(text: Bytes, size: int, seed: int, table: Any, known: Ints, items: Any, values: Ints) -> Any:
    """Where it stopped: past `size` if all is well, and -1 at a limit.

    Row 1 holds the rest. While a list is open, its END has its owner.
    """
    at, count, owner, depth = _after_space(text, np.int64(0), size), 2, 1, 0
    items[1, NAME], items[1, KIND], values[1], key = 0, _LIST, EMPTY, -1
    while at <= size:
        start, code = at, byte(text, at)
        if key < 0 and code == _CLOSE and depth:
            items[owner, END], owner, depth, at = count, items[owner, END], depth - 1, at + 1
        elif key < 0:
            while _LETTER[byte(text, at)]:
                at += 1
            if not _INITIAL[code] or _IN_BARE[byte(text, at)]:
                return start
            key = number_of(text, placed(start, at), seed, table, known)
            if key > _MOST_KEYS:
                return -1
        else:
            items[count, NAME], items[count, END], values[count], key = key, count + 1, EMPTY, -1
            if code == _OPEN:
                if depth == _DEEPEST:
                    return -1
                items[count, KIND], items[count, END], owner, depth, at = _LIST, owner, count, depth + 1, at + 1
            elif code == QUOTE:
                at, lines = at + 1, 0
                while byte(text, at) != QUOTE and at <= size:
                    at, lines = at + 1, lines + (byte(text, at) == NEWLINE)
                if at > size or (lines and not blank(text, at + 1) and byte(text, at + 1) != NEWLINE):
                    return start  # more likely a quote left open
                items[count, KIND], values[count], at = _STRING, placed(start, at), at + 1
            else:
                while _IN_BARE[byte(text, at)]:
                    at += 1
                if at == start:
                    return start
                items[count, KIND], values[count] = _BARE, word_of(text, start, at)
            count += 1
        at = _after_space(text, at, size)
    items[1, END] = count
    return size if depth or key >= 0 else at


def _fault(cause: str, line: int | None = None) -> Fault:
    return Fault(f"this is not a whole GML file: {cause}", line)


def _tree(text: Text) -> Tree:
    most = (text.most_words + 2 * text.count(b"[]") + text.count(b'"#')) // 2 + 1  # a key and a value each
    (items, values), (table, known) = blank_items(most), vocabulary(min(most, _MOST_KEYS) + 1)
    if (at := _scan(text.codes, text.size, SEED, table, known, items, values)) == text.size:
        raise _fault("it ends before a value or a closing bracket, so it may be cut off")
    if at < 0:
        raise Fault(f"its lists are nested over {_DEEPEST} deep, or it has over {_MOST_KEYS} keys, which is the limit")
    if at < text.size:
        raise _fault(f"{quoted(text.string(at, 200).splitlines()[0])} is out of place", text.line_at(at))
    return Tree(text, items[: items[1, END]], values, known)


def _character(entity: re.Match[str]) -> str:
    code = name2codepoint.get(entity[1], -1) if entity[1] else int(entity[2] or entity[3], 10 if entity[2] else 16)
    return chr(code) if 0 <= code <= sys.maxunicode else entity[0]


def _string(word: str) -> Any:
    if "\n" in word:
        first, *lines, last = word.split("\n")
        word = " ".join([first.rstrip(), *map(str.strip, lines), last.lstrip()])
    if "&" in word:
        word = _ENTITY.sub(_character, word)
    return () if word == "()" else [] if word == "[]" else word  # as NetworkX writes empty ones


def _scalar(word: str, key: str) -> Any:
    if word[0] == '"':
        return _string(word[1:])
    if key in _UNQUOTED and _KEY.fullmatch(word):
        return word
    if number := _NUMBER.fullmatch(word):
        return int(word) if number["whole"] else float(word)
    raise _fault(f"the {key[:40]} {quoted(word)} is no number, and has no quotes")


def _gathered(values: list[Any]) -> Any:
    """Those of one key in one list."""
    return values[0] if len(values) == 1 else values[values[0] == _LIST_MARK :]


def _column(tree: Tree, rows: Ints, places: Ints) -> Column:
    """Of items with one key, and the positions of their owners."""
    words, key = tree.values.take(rows), tree.names[tree.items[rows[0], NAME]]
    values: NDArray[Any] = words
    if words.min() < 0:
        values = real_values(tree.text, words)
        if not (fractional := values > np.floor(values)).all():  # 3 and 3.0 differ in type
            values, lists = values.astype(object), tree.items[rows, KIND] == _LIST
            values[words >= 0] = words[words >= 0]
            values[lists] = objects(_lists(tree, rows[lists]))
            others = ~fractional & (words < EMPTY)
            numbers, distinct = numbered(tree.text, words[others])
            values[others] = objects([_scalar(word, key) for word in strings(tree.text, distinct)])[numbers]
    if (places[1:] == places[:-1]).any():
        places, starts = np.unique(places, return_index=True)
        values = objects([_gathered(part.tolist()) for part in np.split(values, starts[1:])])
    return places, values


def _columns(tree: Tree, owners: Ints, skipped: tuple[str, ...] = ()) -> dict[str, list[Column]]:
    rows, places = tree.inside(owners)
    names = tree.items[rows, NAME].astype(np.int64)
    wanted = np.ones(len(rows), bool)
    for name in skipped:
        wanted &= names != tree.numbers.get(name, 0)
    kept = np.flatnonzero(wanted)
    return {
        tree.names[names[kept[group[0]]]]: [_column(tree, rows[kept[group]], places[kept[group]])]
        for group in groups(names[kept])
    }


def _lists(tree: Tree, owners: Ints) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [{} for _ in range(len(owners))]
    for name, [(places, values)] in _columns(tree, owners).items() if len(owners) else ():
        for place, value in zip(places.tolist(), values.tolist(), strict=True):
            found[place][name] = value
    return found


def _one_each(tree: Tree, owners: Ints, key: str) -> Ints:
    rows, places = tree.inside(owners, key)
    words = tree.values.take(rows)
    if len(places) != len(owners) or (places[1:] == places[:-1]).any() or (words == EMPTY).any():
        counts = np.bincount(places, np.where(words == EMPTY, 2, 1), len(owners))
        kind = tree.names[tree.items[owners[0], NAME]]
        raise _fault(f"{kind} number {(counts != 1).argmax() + 1} needs one {key}, a number or a string")
    return words


def _nodes_and_pairs(tree: Tree, nodes: Ints, edges: Ints) -> tuple[Any, Ints]:
    words = np.empty(len(nodes) + 2 * len(edges), np.int64)
    words[: len(nodes)] = _one_each(tree, nodes, "id")
    words[len(nodes) :: 2], words[len(nodes) + 1 :: 2] = (_one_each(tree, edges, end) for end in ("source", "target"))
    numbers, distinct = numbered(tree.text, words)
    ids: Any = distinct
    if distinct.min(initial=0) < 0:  # 1, +1 and 1.0 are one id
        position: dict[Any, int] = {}
        ids = [_scalar(word, "id") for word in strings(tree.text, distinct)]
        numbers = np.array([position.setdefault("[]" if id == [] else id, len(position)) for id in ids])[numbers]
        ids = list(position)
    if (repeated := numbers[: len(nodes)] != np.arange(len(nodes))).any():
        raise _fault(f"two nodes have the id {quoted(str(ids[numbers[repeated.argmax()]]))}")
    if len(ids) > len(nodes):
        raise _fault(f"an edge names the node {quoted(str(ids[len(nodes)]))}, which it does not list")
    return ids, numbers[len(nodes) :].reshape(-1, 2)


def read_gml(text: Text, weight: str | bool) -> Listing:
    """Each edge runs from its source to its target, whatever the graph says of itself."""
    tree = _tree(text)
    graphs = tree.inside(np.ones(1, np.int64), "graph")[0]
    if len(graphs) != 1 or tree.items[graphs[0], KIND] != _LIST:
        raise _fault("it has more than one graph" if len(graphs) > 1 else "there is no graph in it")
    nodes, edges = tree.inside(graphs, "node")[0], tree.inside(graphs, "edge")[0]
    network = Network(*_nodes_and_pairs(tree, nodes, edges), True, _columns(tree, nodes, ("id",)), int)
    edge_data = _columns(tree, edges, ("source", "target", "key"))
    name = weight_name(edge_data, weight)
    return network.listing(["label", "name"], None if name is None else network.weights(name, edge_data[name]))
