"""GraphML and GML, read by NetworkX."""

from __future__ import annotations

import io
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from relaxmpi.formats.listing import Fault, Listing, natural_names, quoted

GML_START = re.compile(r"^[ \t]*graph\s*\[|\bgraph[ \t]*\[(?=\s*(?:node|directed)\b)", re.MULTILINE)


def _parsed(parse: Callable[[], Any], kind: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse()
    except MemoryError:
        raise
    except Exception as error:  # NetworkX lets many kinds through on a malformed file
        raise Fault(f"this is not a whole {kind} file: {' '.join(str(error).split())[:200]}") from None


def _weights(network: Any, wanted: str | bool) -> Any:
    edges = list(network.edges(data=True))
    defaults = network.graph.get("edge_default")
    present = dict.fromkeys(name for *_, data in edges for name in data)
    choices = [wanted] if isinstance(wanted, str) else ["weight", "Weight", "value"] * wanted
    name = next((name for name in choices if name in present), None)
    if name is None and isinstance(wanted, str):
        raise Fault(f"no edge has an attribute {wanted!r}")
    if name is None:
        return None
    default, weights = defaults.get(name, 1) if isinstance(defaults, dict) else 1, []
    for u, v, data in edges:
        try:
            weights.append(float(data.get(name, default)))
        except (TypeError, ValueError, OverflowError):
            weights.append(math.nan)
        if not math.isfinite(weights[-1]):
            raise Fault(f"the edge from {u} to {v} has {name} {quoted(str(data.get(name)))}, which is no finite number")
    return np.array(weights)


def _listing(network: Any, naming: list[str], weight: str | bool) -> Listing:
    """The names are the first attribute of `naming` that tells all nodes apart, or else the ids."""
    attributes = dict.fromkeys(name for _, data in network.nodes(data=True) for name in data)
    if len(attributes) * len(network) > (1 << 20) + 16 * sum(len(data) for _, data in network.nodes(data=True)):
        attributes = dict.fromkeys(attributes.keys() & set(naming))  # a table of them would be nearly empty
    node_data = {name: [data.get(name) for _, data in network.nodes(data=True)] for name in attributes}
    names: list[Any] = [str(node) for node in network]
    for column in (node_data[name] for name in naming if name in node_data):
        if all(isinstance(value, str | int) for value in column) and len(set(map(str, column))) == len(column):
            node_data.setdefault("id", list(network))
            names = list(map(str, column))
            break
    if len(set(names)) < len(names):
        raise Fault("two nodes have the same id")
    if len(set(natural := natural_names(names))) == len(names):  # not so for 3 beside 3.0
        names = natural
    position = {node: index for index, node in enumerate(network)}
    pairs = np.array([(position[u], position[v]) for u, v in network.edges()], np.int64).reshape(-1, 2)
    return Listing(pairs, names, _weights(network, weight), node_data, oriented=network.is_directed())


def read_graphml(content: bytes | bytearray, weight: str | bool) -> Listing:
    import networkx

    network = _parsed(lambda: networkx.read_graphml(io.BytesIO(content), force_multigraph=True), "GraphML")
    return _listing(network, ["name"], weight)  # igraph numbers its ids, and keeps the names there


def read_gml(text: str, weight: str | bool) -> Listing:
    import networkx

    # Otherwise NetworkX refuses a repeated edge, and forgets which end is first.
    text = GML_START.sub(r"\g<0> directed 1 multigraph 1 ", text, count=1)
    return _listing(_parsed(lambda: networkx.parse_gml(text, label=None), "GML"), ["label", "name"], weight)
