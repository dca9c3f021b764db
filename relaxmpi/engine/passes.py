"""What a node does in each kind of visit: a rule's step, and the engine's own starting and measuring."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from relaxmpi.rules.processor import Node, difference
from relaxmpi.rules.rule import NodeFunction, keyword_defaults
from relaxmpi.vector.code import Value
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.ops import argmax, argmin, normalize, where
from relaxmpi.vector.sets import LabelSet


def _call(function: NodeFunction, node: Node) -> Value:
    return function(node, **{name: node.parameter(name) for name in keyword_defaults(function)})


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
        function: Any = self.function
        return function is None or (function.__module__.startswith("relaxmpi.") and function.__closure__ is None)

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
                raise TypeError(f"{self.function.__name__} must return the node's new {self.writes}")
            return
        old = node[self.writes]
        node.write(self.writes, node.site.row, value)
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
                state = where(node.labels == label, state - state[label], abs(state) + 1)
            else:  # not the bare label, from which no multiplicative rule can move
                state = normalize(state + 2 * (node.labels == label))
        node.write("state", node.site.row, state)


@dataclass(frozen=True)
class Observe(Pass):
    form: str

    def __call__(self, node: Node) -> None:
        label = _best(node.state, self.form)
        node.count("flips", label != node["labels"])
        node.write("labels", node.site.row, label)
        if self.function is not None:
            _call(self.function, node)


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


@dataclass(frozen=True)
class Survey(Pass):
    """A function that only records."""

    function: NodeFunction

    def __call__(self, node: Node) -> None:
        _call(self.function, node)
