"""Where one rank's time went."""

from __future__ import annotations

from time import perf_counter

PHASES = ("setup", "compile", "compute", "exchange", "wait", "measure", "collect")


class Clock:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self.started = self._last = perf_counter()

    def charge(self, phase: str) -> None:
        """Count the time since the last charge as this phase."""
        now = perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now

    def resume(self) -> None:
        """Leave out the time since the last charge."""
        self._last = perf_counter()
