"""Searching a kernel's constants. The search is the library's; docs/tuning.md is the guide."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kernelc import _native
from kernelc._device import settings
from kernelc._errors import ArgumentError, UnsupportedError, checked, for_status, require
from kernelc._measure import Status, check_call, read_outcome, spell_time
from kernelc._module import Kernel, _spell_generic

#: For each constant, a value or the values to try.
Space = Mapping[str, Any]
#: The same with lists of values, each by the spelling that the compiler takes.
_Axes = dict[str, dict[str, Any]]

#: A search shows its progress once it has taken this long.
_QUIET_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Candidate:
    #: Empty for the defaults.
    constants: dict[str, Any]
    status: Status
    #: Why it is wrong or was skipped.
    reason: str | None
    #: Of one launch, if it was timed.
    median_seconds: float | None

    def __str__(self) -> str:
        label = " ".join(f"{name}={value}" for name, value in self.constants.items()) or "defaults"
        if self.median_seconds is not None:
            return f"{label}: {spell_time(self.median_seconds)}"
        return f"{label}: {self.status}: {self.reason}" if self.reason else label


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What a search found. It prints as a table."""

    kernel: str
    device: str
    winner: Candidate
    #: The defaults come first. Empty if a stored winner was reused.
    candidates: tuple[Candidate, ...]
    #: Whether later launches find the winner by themselves.
    is_stored: bool

    def __str__(self) -> str:
        rows = [f"{self.kernel} on {self.device}", *self.candidates, f"winner: {self.winner}"]
        return "\n".join(map(str, rows))


def _axes_of(space: Space) -> _Axes:
    require(space, Mapping, "the values to try are a dict, or a list of dicts")
    if not space:
        raise ArgumentError("the search names no constant to try")
    axes: _Axes = {}
    for name, given in space.items():
        require(name, str, "a constant's name is a str")
        is_list = isinstance(given, Iterable) and not isinstance(given, (str, type))
        axes[name] = {}
        for value in given if is_list else [given]:
            spelling = _spell_generic(value)
            require(spelling, str, f"a value of '{name}' is a number, a type or a str")
            axes[name].setdefault(spelling, value)
    return axes


def _value_of(spelling: str) -> bool | int | float | str:
    """A stored constant as `specialize` takes it. A type stays its name."""
    with contextlib.suppress(ValueError):
        return int(spelling, 0)
    with contextlib.suppress(ValueError):
        return float(spelling)
    return {"true": True, "false": False}.get(spelling, spelling)


def _candidate_of(row: _native.CandidateRow, spaces: Sequence[_Axes]) -> Candidate:
    """With the caller's own objects for the values that are in `spaces`."""
    constants, outcome, seconds, _ = row
    status, text = read_outcome(outcome)

    def given(name: str, spelling: str) -> Any:
        found = (axes[name][spelling] for axes in spaces if spelling in axes.get(name, ()))
        return next(found, _value_of(spelling))

    values = {name: given(name, spelling) for name, spelling in constants.items()}
    if status == "ok":
        return Candidate(values, status, None, seconds)
    return Candidate(values, status, text or None, None)


@checked
def tune(
    kernel: Kernel,
    space: Space | Iterable[Space],
    /,
    *arguments: Any,
    tolerance: float | None = None,
    reuse: bool = False,
    progress: bool = True,
    **keywords: Any,
) -> Tuning:
    """Finds the fastest constants for `kernel(*arguments, **keywords)`, as `kernelc tune` does.

    `space` is a dict such as `{"TILE": [8, 16], "ROWS": [1, 2]}`, whose combinations are tried, or
    a list of such. Only a candidate that gives the results of the defaults can win. The winner is
    stored for the shape of these arguments, and later launches use it. With `reuse`, one that is
    already stored for just this shape is returned with no search. No array changes.
    """
    # Programs that never tune should not wait for its import.
    from tqdm import tqdm  # type: ignore[import-untyped]

    given = {"tolerance": tolerance is not None, "reuse": reuse, "progress": not progress}
    check_call(kernel, arguments, **given)
    require(space, Iterable, "the values to try are a dict, or a list of dicts")
    spaces = [_axes_of(part) for part in ([space] if isinstance(space, Mapping) else space)]
    if not spaces:
        raise ArgumentError("the search names no constant to try")
    spelled = [[(name, list(values)) for name, values in axes.items()] for axes in spaces]
    options = _native.options(settings(tolerance=tolerance), [])

    # Leaving `disable` out lets TQDM_DISABLE set it.
    hiding: dict[str, Any] = {} if progress else {"disable": True}
    title = f"tuning {kernel.name}"
    with tqdm(desc=title, unit="step", delay=_QUIET_SECONDS, leave=False, **hiding) as bar:

        def on_step(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        name, device, rows, status, failure = _native.tune(
            kernel, arguments, keywords, options, spelled, reuse, on_step
        )

    candidates = tuple(_candidate_of(row, spaces) for row in rows)
    winner = next((found for found, row in zip(candidates, rows, strict=True) if row[3]), None)
    if winner is None:
        raise for_status(status)("\n".join([failure, *map(str, candidates)]))
    if winner.status == "pending":
        return Tuning(name, device, dataclasses.replace(winner, status="ok"), (), True)
    if status:
        message = f"the result is not remembered: {failure}"
        if winner.constants:
            pairs = ", ".join(f"{key}={value!r}" for key, value in winner.constants.items())
            message += f"; to use it, call specialize({pairs})"
        if for_status(status) is not UnsupportedError:
            raise for_status(status)(message)
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return Tuning(name, device, winner, candidates, not status)


@checked
def forget_tuning(kernel: Kernel, /, *arguments: Any, **keywords: Any) -> None:
    """Removes the stored winners, of every shape, for the instance and device of this call."""
    check_call(kernel, arguments)
    _native.forget_tuning(kernel, arguments, keywords)
