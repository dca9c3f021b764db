"""Values carried around a kernel's loops."""

from __future__ import annotations

from collections.abc import Callable

from relaxmpi.vector.code import Code, Reg, Value, Variable
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.looped import Looped
from relaxmpi.vector.sets import LabelSet


def _registers(value: Value) -> list[Value]:
    return value.chunks if isinstance(value, Vector) else value.words if isinstance(value, LabelSet) else [value]


class Carried:
    """A `Variable` for any kind of value: a vector, a set, or one number per node."""

    def __init__(self, initial: Value) -> None:
        self.like = initial
        self.stored = initial.chunks.copy() if isinstance(initial, Vector) and initial.looped else None
        self.parts = [Variable(part) for part in _registers(initial)] if self.stored is None else []

    def set(self, value: Value) -> None:
        if self.stored is not None:
            self.stored.fill(Looped.of(value.chunks))
            return
        for variable, part in zip(self.parts, _registers(value), strict=True):
            variable.set(part)

    def get(self, *, briefly: bool = False) -> Value:
        """`briefly`: it is used only to make the next value, chunk by chunk, so a long vector needs no copy."""
        if self.stored is not None:
            return Vector(self.like.lanes, self.stored if briefly else self.stored.copy())
        parts = [variable.get() for variable in self.parts]
        if isinstance(self.like, Vector):
            return Vector(self.like.lanes, parts)
        return LabelSet(self.like.labels, parts) if isinstance(self.like, LabelSet) else parts[0]


class Fold:
    """A running combination that starts, here, at `identity`. It takes its type from the first value added."""

    def __init__(self, code: Code, combine: Callable[[Value, Value], Value], identity: Value) -> None:
        self.code, self.combine, self.identity = code, combine, identity
        self.start = code.here()
        self.carried: Carried | None = None

    def add(self, value: Value) -> None:
        code = self.code
        if not isinstance(value, Reg | Vector | LabelSet):
            value = code.unify(value)[0]
        if self.carried is None:
            like = self.combine(value, self.identity)
            with code.at(self.start):
                if isinstance(like, LabelSet):
                    words = LabelSet.between(code, like.labels, 0, like.labels * self.identity).words
                    initial = LabelSet(
                        like.labels, [code.lift(word, word.dtype, like.words[0].lanes) for word in words]
                    )
                elif isinstance(like, Vector):
                    initial = Vector.full(code, like.lanes, self.identity, like.dtype)
                else:
                    initial = code.lift(self.identity, like.dtype, like.lanes)
                self.carried = Carried(initial)
        self.carried.set(self.combine(self.carried.get(briefly=True), value))

    def get(self) -> Value:
        return self.identity if self.carried is None else self.carried.get()


def repeat(times: Value, step: Callable[[Value], Value], initial: Value) -> Value:
    """Apply `step` to its own result `times` times, as a loop in the kernel."""
    carried = Carried(initial)
    for _ in initial.code.range(0, times):
        carried.set(step(carried.get()))
    return carried.get()
