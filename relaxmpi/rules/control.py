"""What acts on a run from outside its nodes. It is global, so the summary counts it apart."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result


class Control:
    """Hooks that the engine calls on every rank. Their types are the engine's, which is built on this folder."""

    is_global = True  # false where it only prepares kernel arguments, so that the rule stays local

    def on_hardware(self) -> Control | None:
        """What is left of it on a simulated machine, which has nothing global."""
        return self

    def prepare(self, problem: Problem, options: Any) -> tuple[Problem, Any]:
        """What to run instead. It may not communicate."""
        return problem, options

    def bind(self, inputs: Any) -> None:
        """Add kernel arguments before anything is traced. It may not communicate."""

    def start(self, run: Any) -> None:
        """Before the first state is made."""

    def around_round(self, run: Any) -> AbstractContextManager[None]:
        """Setting `run.closing` to a stop reason makes this round the last."""
        return nullcontext()

    def measure(self, run: Any) -> None:
        """Record more, once the labels of a measured round are known."""

    def present(self, result: Result) -> Result:
        """The result in terms of the problem as it was given."""
        return result


@dataclass(frozen=True)
class Nested(Control):
    outer: Control
    inner: Control

    def on_hardware(self) -> Control | None:
        outer, inner = self.outer.on_hardware(), self.inner.on_hardware()
        return Nested(outer, inner) if outer and inner else outer or inner

    def prepare(self, problem: Problem, options: Any) -> tuple[Problem, Any]:
        return self.inner.prepare(*self.outer.prepare(problem, options))

    def bind(self, inputs: Any) -> None:
        self.inner.bind(inputs)
        self.outer.bind(inputs)

    def start(self, run: Any) -> None:
        self.inner.start(run)
        self.outer.start(run)

    @contextmanager
    def around_round(self, run: Any) -> Iterator[None]:
        with self.outer.around_round(run), self.inner.around_round(run):
            yield

    def measure(self, run: Any) -> None:
        self.inner.measure(run)
        self.outer.measure(run)

    def present(self, result: Result) -> Result:
        return self.outer.present(self.inner.present(result))
