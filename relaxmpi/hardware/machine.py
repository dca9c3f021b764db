"""`rx.Hardware`: what a designer says about a machine."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.settings import settings_in, suggestion
from relaxmpi.model.errors import InputError
from relaxmpi.model.storage import plain, read_array

NEVER = 2**31 - 1  # the round of a fault that does not happen
LONGEST_DELAY = 1024
MOST_PROCESSORS = 1 << 24
WORDS = ("word", "link", "input", "accumulator")
FAULTS = ("dead", "stuck", "cut")
_LONGEST_SHOWN = 64
_PARTS = ("words", "clocks", "links", "faults", "limits", "array", "cost")  # tables that a file may use as headings
_LISTS = ("delay", "placement", *FAULTS, *(f"{fault}_from" for fault in FAULTS))
_CHOICES = {
    "rounding": ("nearest", "down", "random"),
    "clock": (None, "lockstep", "colored"),
    "topology": (None, "mesh", "torus", "hypercube"),
}
_NUMBERS: dict[str, tuple[type, float, float]] = {
    **{f"{word}_bits": (Integral, 1, 32) for word in WORDS},
    **dict.fromkeys(("activity", "loss", "bit_error_rate"), (Real, 0, 1)),
    **dict.fromkeys(("jitter", "hop_delay"), (Integral, 0, LONGEST_DELAY)),
    **dict.fromkeys(("stuck_label", "ports", "memory_words"), (Integral, 0, math.inf)),
    **dict.fromkeys(("link_capacity", "link_width"), (Integral, 1, math.inf)),
    **dict.fromkeys(("threshold", "cycle_time", "operation_energy", "bit_energy"), (Real, 0, math.inf)),
}
Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Hardware:
    """A machine to run a rule on: `rx.solve(problem, hardware=rx.Hardware(word_bits=8, loss=0.1))`.

    Every default is the ideal machine. docs/hardware.md defines each setting. A processor is a node, or with a
    `topology`, one of the array's physical processors.
    """

    word_bits: int | None = None  # of stored state and messages
    word_range: Range | None = None
    link_bits: int | None = None  # of values on a link; by default the stored words themselves
    link_range: Range | None = None
    input_bits: int | None = None  # of the problem's node vectors, tables and weights
    input_range: Range | None = None
    accumulator_bits: int | None = None  # of the running fold over a node's edges
    accumulator_range: Range | None = None
    rounding: str = "nearest"

    clock: str | None = None  # by default the rule's own schedule
    activity: float = 1.0  # the chance that a processor fires in a round

    delay: Any = 0  # extra rounds: one number, or one per edge
    jitter: int = 0  # each message draws from 0 to this many rounds more
    loss: float = 0.0
    bit_error_rate: float = 0.0
    threshold: float | None = None  # send only on a larger change; None resends every round

    dead: Any = 0.0  # a share of the processors, or a list
    dead_from: Any = 1  # a round, or one per entry of the list
    stuck: Any = 0.0
    stuck_from: Any = 1
    stuck_label: int | None = None  # by default a stuck processor keeps the state that it had
    cut: Any = 0.0  # a share of the edges, or a list of rows of graph.edges()
    cut_from: Any = 1

    ports: int | None = None
    memory_words: int | None = None

    topology: str | None = None
    processors: Any = None  # the array's shape; for a hypercube, a power of two
    placement: Any = None  # a processor per node; by default blocks
    hop_delay: int = 1  # rounds for each hop after the first
    link_capacity: int | None = None  # messages that a physical link carries in a round

    link_width: int | None = None  # bits per cycle; by default a whole message
    cycle_time: float | None = None  # seconds
    operation_energy: float | None = None  # joules
    bit_energy: float | None = None  # joules per bit and hop

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if isinstance(value := getattr(self, name), str):
                self._set(name, value.lower().replace("coloured", "colored"))
            if not isinstance(value := getattr(self, name), str | None) or value not in choices:
                raise InputError(f"{name} must be one of {', '.join(filter(None, choices))}, not {value!r}")
        for name, (kind, low, high) in _NUMBERS.items():
            if getattr(self, name) is not None or getattr(Hardware, name) is not None:  # None only as a default
                self._set(name, _number(name, getattr(self, name), kind, low, high))
        self._set("delay", _whole_numbers("delay", self.delay, 0, LONGEST_DELAY))
        for word in WORDS:
            self._check_range(word)
        for fault in FAULTS:
            self._check_fault(fault)
        self._check_array()

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_range(self, word: str) -> None:
        name, given = f"{word}_range", getattr(self, f"{word}_range")
        if given is None:
            return
        if getattr(self, f"{word}_bits") is None and not (word == "link" and self.word_bits):
            raise InputError(f"{name} needs {word}_bits")
        if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
            raise InputError(f"{name} must be two numbers, the lowest value and the highest, not {given!r}")
        low, high = (_number(f"each end of {name}", end, Real, -1e18, 1e18) for end in given)
        if high - low < 1e-18:
            raise InputError(f"{name} must rise, but it runs from {low:g} to {high:g}")
        self._set(name, (low, high))

    def _check_fault(self, fault: str) -> None:
        given, start = getattr(self, fault), _whole_numbers(f"{fault}_from", getattr(self, f"{fault}_from"), 0, NEVER)
        if isinstance(given, Integral) and given != 0:
            raise InputError(f"{fault} is a share such as 0.05 or 1.0, or a list such as [{given}], not {given!r}")
        if isinstance(given, Real | str | None):
            given = _number(fault, given, Real, 0, 1)
        else:
            given = _whole_numbers(fault, sorted(given) if isinstance(given, set) else given, 0, 2**62)
        if np.ndim(start) and np.shape(start) != np.shape(given):
            raise InputError(f"{fault}_from must be one round, or one for each entry of the list {fault}")
        self._set(fault, given)
        self._set(f"{fault}_from", start)

    def _check_array(self) -> None:
        if (self.topology is None) != (self.processors is None):
            raise InputError("an array needs both a topology and its processors, as in 'mesh' and (8, 8)")
        if self.topology is None:
            if self.placement is not None or self.link_capacity is not None:
                raise InputError("placement and link_capacity belong to an array: give a topology and its processors")
            return
        shape = tuple(np.atleast_1d(_whole_numbers("processors", self.processors, 1, MOST_PROCESSORS)).tolist())
        count = math.prod(shape)
        if not 1 <= len(shape) <= 3 or count > MOST_PROCESSORS:
            raise InputError(f"processors must be 1 to 3 sizes with a product of at most 2^24, not {shape}")
        if self.topology == "hypercube" and count & (count - 1):
            raise InputError(f"a hypercube has a power of two of processors, not {count}")
        self._set("processors", shape)
        if self.placement is not None:
            flat = self.placement.reshape(-1) if isinstance(self.placement, np.ndarray) else self.placement
            self._set("placement", np.atleast_1d(_whole_numbers("placement", flat, 0, count - 1)))

    @classmethod
    def of(cls, given: Any, folder: Path = Path()) -> Hardware:
        """From a Hardware, a TOML file's path, or a dict of settings in which a list may be a .npy file in `folder`."""
        if isinstance(given, Hardware):
            return given
        if isinstance(given, str | PathLike):
            return cls.load(given)
        if not isinstance(given, Mapping):
            raise InputError(f"hardware must be an rx.Hardware or the path of a TOML file, not {type(given).__name__}")
        settings, names = flat_settings(given), [field.name for field in fields(cls)]
        for name, value in settings.items():
            if name not in names:
                raise InputError(f"hardware has no setting {name!r}{suggestion(name, names)}")
            if name in _LISTS and isinstance(value, str) and value.endswith(".npy"):
                settings[name] = read_array(folder / value)
        return cls(**settings)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Hardware:
        """Read a TOML file whose keys are the settings."""
        with settings_in(path) as settings:
            return cls.of(settings, Path(path).parent)

    def described(self, *, brief: bool = False) -> dict[str, Any]:
        """The settings that differ from the ideal machine's, in JSON's types. `brief` hashes long lists."""
        shown = _brief if brief else plain
        values = ((field, shown(getattr(self, field.name))) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}

    def __repr__(self) -> str:
        return f"Hardware({', '.join(f'{name}={value!r}' for name, value in self.described(brief=True).items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hardware) and self.described() == other.described()

    def __hash__(self) -> int:
        return hash(repr(self))

    def has(self, fault: str) -> bool:
        given = getattr(self, fault)
        return bool(given.size if isinstance(given, np.ndarray) else given)

    @property
    def widest(self) -> int:
        """The bits of the widest fixed-point word; 0 if nothing is rounded."""
        return max(getattr(self, f"{word}_bits") or 0 for word in WORDS)

    @property
    def link_effects(self) -> list[str]:
        """The settings that need a queue and a register on every link."""
        on = {name: bool(np.any(getattr(self, name))) for name in ("delay", "jitter", "loss", "bit_error_rate")}
        on |= {name: getattr(self, name) is not None for name in ("threshold", "topology")}
        return [name for name in on if on[name]] + [fault for fault in ("dead", "cut") if self.has(fault)]

    @property
    def clock_effects(self) -> list[str]:
        """The settings that keep processors from firing."""
        return ["activity"] * (self.activity < 1) + [fault for fault in ("dead", "stuck") if self.has(fault)]


def flat_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Without the headings."""
    settings: dict[str, Any] = {}
    for key, value in given.items():
        for name, item in value.items() if key in _PARTS and isinstance(value, Mapping) else [(key, value)]:
            if name in settings:
                raise InputError(f"{name} is set twice")
            settings[name] = item
    return settings


def _brief(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.size <= _LONGEST_SHOWN:
        return plain(value)
    import xxhash

    return f"{value.size} values with the hash {xxhash.xxh3_64_hexdigest(value.data)}"


def _number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= min(high, 1e300):  # type: ignore[operator]
        limits = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a {'whole ' * (kind is Integral)}number, {limits}, not {value!r}")
    return int(value) if kind is Integral else float(value)  # type: ignore[call-overload, arg-type]


def _whole_numbers(name: str, given: Any, low: int, high: int) -> int | NDArray[np.int64]:
    if not isinstance(given, list | tuple | range | np.ndarray):
        return int(_number(name, given, Integral, low, high))
    array = given if isinstance(given, np.ndarray) else np.array([_number(name, v, Integral, low, high) for v in given])
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a flat list of whole numbers, not {array.dtype} of shape {array.shape}")
    for extreme in (array.min(), array.max()) if array.size else ():
        _number(name, int(extreme), Integral, low, high)
    return np.array(array, np.int64)
