"""Opens a graph in whichever format its name or first lines show."""

from __future__ import annotations

import re
from os import PathLike

from relaxmpi.formats.edgelist import read_edge_list
from relaxmpi.formats.gml import GML_START, read_gml
from relaxmpi.formats.graphml import read_graphml
from relaxmpi.formats.listing import Fault, FileGraph, Listing, faults_of
from relaxmpi.formats.numbered import read_dimacs, read_gset, read_matrix_market, read_metis
from relaxmpi.formats.repeats import REPEATS
from relaxmpi.formats.scan import Text
from relaxmpi.formats.text import plain_suffix
from relaxmpi.model.errors import InputError

SUFFIXES = {
    **dict.fromkeys((".col", ".clq", ".dimacs", ".gr"), "dimacs"),
    **dict.fromkeys((".graph", ".metis", ".chaco"), "metis"),
    **dict.fromkeys((".mtx", ".mm"), "mtx"),
    **dict.fromkeys((".graphml", ".xml"), "graphml"),
    ".gml": "gml",
}
_NUMBERED = {"dimacs": read_dimacs, "gset": read_gset, "metis": read_metis, "mtx": read_matrix_market}
FORMATS = ("edges", "gml", "graphml", *_NUMBERED)
_BANNER = re.compile(r"\s*(?:(?P<mtx>(?i:%+MatrixMarket))|(?P<graphml><(?:\?xml|graphml)))")
_DIMACS_START = re.compile(r"\np[ \t]+[a-z]+[ \t]+[0-9]+[ \t]+[0-9]+\s+[ceanv][ \t]")
_SEARCHED = 1 << 16  # bytes


def _shown_format(head: str) -> str | None:
    if banner := _BANNER.match(head):
        return banner.lastgroup
    if "[" in head and GML_START.search(head):
        return "gml"
    return "dimacs" if "p" in head and _DIMACS_START.search("\n" + head) else None


def _listing(
    path: str | PathLike[str], format: str | None, weight: str | bool, header: bool | None, encoding: str | None
) -> Listing:
    suffix, text = plain_suffix(path), Text.read(path, encoding)
    if not format and (format := SUFFIXES.get(suffix, "edges")) != "graphml":
        format = _shown_format(text.string(0, _SEARCHED)) or format
    if format == "edges":
        return read_edge_list(text, suffix in (".csv", ".tsv"), weight, header)
    if format in _NUMBERED:
        if isinstance(weight, str):
            raise Fault(f"this format does not name its values, so there is no {weight!r}")
        return _NUMBERED[format](text)
    return read_gml(text, weight) if format == "gml" else read_graphml(text, weight)


def load_graph(
    path: str | PathLike[str],
    format: str | None = None,
    *,
    weight: str | bool | None = True,
    header: bool | None = None,
    repeats: str = "mean",
    encoding: str | None = None,
) -> FileGraph:
    """Read a graph file, plain or compressed. The graph has the file's `names`, `weights` and `node_data`.

    Self-loops are left out and repeated edges merged, whichever way they point; `graph.notes` reports both.

    format: "edges", "dimacs", "gset", "metis", "mtx", "graphml" or "gml", where the file does not show it.
    weight: the column or attribute that holds the weights, or False for none.
    header: whether an edge list starts with a row of titles, where its content does not show it.
    repeats: "mean", "sum", "max" or "first": the weight of an edge that is listed more than once.
    encoding: of a file that is not Unicode, such as "cp1252".
    """
    for name, value, known in (("format", format or "edges", FORMATS), ("repeats", repeats, REPEATS)):
        if value not in known:
            raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    with faults_of(path):
        listing = _listing(path, format, weight or False, header, encoding)
        if not weight:
            listing.weights = None
        return FileGraph(listing, repeats)
