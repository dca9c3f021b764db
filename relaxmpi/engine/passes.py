"""What a node does in each kind of visit: a rule's step, and the engine's own starting and measuring."""

from __future__ import annotations

from dataclasses import dataclass

from relaxmpi.model.conversions import KINDS
from relaxmpi.rules.probability import consistency
from relaxmpi.rules.processor import Node, difference, kind_of
from relaxmpi.rules.rule import NodeFunction, is_built_in, keyword_defaults, place_of
from relaxmpi.vector.code import Value
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.ops import argmax, argmin, log, maximum, normalize, where
from relaxmpi.vector.sets import LabelSet


def _call(function: NodeFunction, node: Node) -> Value:
    node.code.careful = not is_built_in(function)
    try:
        value = function(node, **{name: node.parameter(name) for name in keyword_defaults(function)})
        return node.checked(value, place_of(function, last_line=True)) if kind_of(value) == "a label" else value
    finally:
        node.code.careful = False


def _write_returned(node: Node, field: str, value: Value, function: NodeFunction | None) -> None:
    """The function has returned, so no traceback would lead to it."""
    try:
        node.write(field, node.site.row, value)
    except TypeError as error:
        raise TypeError(f"{place_of(function, last_line=True)}: {error}" if function else error) from None


def _best(values: Value, form: str) -> Value:
    if isinstance(values, LabelSet):
        return values.first()
    if isinstance(values, Vector):
        return argmin(values) if form == "costs" else argmax(values)
    return values


@dataclass(frozen=True)
class Pass:
    function: NodeFunction | None

    @property
    def reusable(self) -> bool:
        """Whether a trace stays right for the rest of the process. A user's function may read changing globals."""
        return self.function is None or (is_built_in(self.function) and self.function.__closure__ is None)

    def __call__(self, node: Node) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Update(Pass):
    function: NodeFunction
    writes: str

    def __call__(self, node: Node) -> None:
        value = _call(self.function, node)
        if value is None:
            if node.build.messages is None:
                raise TypeError(f"{place_of(self.function, last_line=True)} must return the node's new {self.writes}")
            return
        old = node[self.writes]
        _write_returned(node, self.writes, value, self.function)
        # Labels and sets are compared every round, which is cheap and makes the count of rounds exact.
        if self.writes == "state" and (node.measuring or not isinstance(value, Vector)):
            node.records.peak("change", difference(value, old))


@dataclass(frozen=True)
class Start(Pass):
    form: str
    from_labels: bool

    def __call__(self, node: Node) -> None:
        kind = node.build.state
        if self.function is not None:
            state = _call(self.function, node)
        elif kind == "label":
            state = _best(node.unary, self.form)
        else:
            state = node.unary if self.form in ("costs", "constraints") else normalize(node.unary)
        if self.from_labels:
            label = node["labels"]
            if kind == "label":
                state = label
            elif kind == "set":
                state = state & LabelSet.between(node.code, node.num_labels, label, label + 1)
            elif self.form == "costs":
                state = where(node.labels == label, 0.0, abs(state) + 1)
            else:  # not the bare label, from which no multiplicative rule can move
                state = normalize(state + 2 * (node.labels == label))
        _write_returned(node, "state", state, self.function)


@dataclass(frozen=True)
class Observe(Pass):
    form: str

    def __call__(self, node: Node) -> None:
        """A label that the rule's own function returns is the node's choice."""
        before, probabilities = node["labels"], self.form in KINDS and node.build.state == "vector"
        function = self.function or (consistency if probabilities and node.build.messages is None else None)
        label = None if function is None else _call(function, node)
        label = _best(node.state, self.form) if label is None else label
        node.count("flips", label != before)
        _write_returned(node, "labels", label, function)
        if "truth" in node.code.arguments:
            true = node.lanes.load_each(node.code["truth"], node.site.own)
            node.count("known", true >= 0)
            node.count("accuracy", label == true)
            if probabilities:
                node.record("log_loss", where(true >= 0, 0.0 - log(maximum(node.state[true], 1e-12)), 0.0))


def energy(node: Node) -> None:
    """Each edge is counted by its first node."""
    node, label = node.exact, node["labels"]
    node.record("energy", node.unary_at(label))
    for edge in node.edges:
        for _ in node.code.when(edge.is_first):
            node.record("energy", edge.entry(label, edge["labels"]))
    for hyperedge in node.hyperedges:
        for _ in node.code.when(hyperedge.is_first):
            node.record("energy", hyperedge.given(lambda member: member["labels"])[label])


def evaluation(node: Node) -> None:
    """The log probability of the labels under the data, and under a prior that favours equal neighbours."""
    label = node["labels"]
    equal = node.edges.sum(lambda edge: where(edge["labels"] == label, 1, 0))
    node.record("evaluation", node.exact.parameter("evaluation.agreement") / 2 * equal - node.exact.unary_at(label))


@dataclass(frozen=True)
class Survey(Pass):
    """A function that only records."""

    function: NodeFunction

    def __call__(self, node: Node) -> None:
        _call(self.function, node)
