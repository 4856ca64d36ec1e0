"""Checking each free parameter against the model, and finding its shape, start and bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxdrive.blocks.fields import FINITE, Quantity
from jaxdrive.errors import InputError, unknown_name
from jaxdrive.fitting.data.mapping import ChannelMapping
from jaxdrive.fitting.data.recording import Recording
from jaxdrive.fitting.specification import Free
from jaxdrive.logs import to_si
from jaxdrive.logs.units import array_in_si, difference_in_si
from jaxdrive.names import as_names
from jaxdrive.network import Network
from jaxdrive.network.paths import matching_paths

from .friction_pairs import list_friction_pairs

DELAY_SAMPLES = 10  # How far a free delay may go either way, unless it has bounds.


@dataclass(frozen=True)
class Parameter:
    """A free parameter in SI. `start` has a leading axis of runs if it is `per_run`."""

    name: str
    free: Free
    targets: tuple[str, ...]
    unit: str
    shape: tuple[int, ...]
    start: np.ndarray
    original_start: (
        np.ndarray
    )  # As the user gave it. A prior stays there when a later search starts elsewhere.
    lower: float
    upper: float
    is_log: bool
    axes: dict[str, Any]  # A table's breakpoints by path; a tuple for separate cases, such as gears.
    within: float = math.inf
    kinetic_targets: tuple[str, ...] = ()  # Of the contacts whose static friction this is.
    # The model's value of each friction that is paired with a target, and whether it is the static one.
    paired_values: tuple[tuple[str, float, bool], ...] = ()
    # Of its fields. `lower` and `upper` lie within it.
    valid_range: tuple[float, float] = (-math.inf, math.inf)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each entry."""
        # A value for each run may since have been given other runs, so all of those share one range.
        first = self.original_start
        ends = (first.min(), first.max()) if self.free.per_run else (first, first)
        return (
            np.broadcast_to(np.maximum(self.lower, ends[0] - self.within), self.start.shape),
            np.broadcast_to(np.minimum(self.upper, ends[1] + self.within), self.start.shape),
        )

    @property
    def scale(self) -> float | None:
        """A large change of a linear parameter, where anything tells what that is."""
        width = min(self.upper - self.lower, 2 * self.within)
        return width / 2 if math.isfinite(width) else None


def as_free(free: Sequence[str] | Mapping[str, Any]) -> dict[str, Free]:
    """Names alone, or a mapping from each to a `Free` or a starting value."""
    given = free if isinstance(free, Mapping) else dict.fromkeys(as_names(free))
    return {name: entry if isinstance(entry, Free) else Free(start=entry) for name, entry in given.items()}


def _get_field(
    model: Network, mapping: ChannelMapping, recordings: Sequence[Recording], target: str
) -> tuple[Quantity, Any]:
    if target in mapping.calibration_units:
        return Quantity(mapping.calibration_units[target], FINITE), recordings[0].calibration[target]
    if target in mapping.inputs or target in dict(model.topology.wires):
        raise InputError(f"{target!r} is driven by an input or a wire. Free its gain or offset instead.")
    if target.rpartition(".")[0] in mapping.links:
        raise unknown_name("parameter", target, mapping.calibration_units)
    return model.quantity(target), model.get(target)


def resolve_parameter(
    name: str, free: Free, model: Network, mapping: ChannelMapping, recordings: Sequence[Recording]
) -> Parameter:
    targets = tuple(path for target in free.targets or (name,) for path in matching_paths(model, target))
    fields = [_get_field(model, mapping, recordings, target) for target in targets]
    quantity, value = fields[0]
    if len({(constraint.unit, np.shape(field_value)) for constraint, field_value in fields}) > 1:
        raise InputError("its targets differ in unit or shape.")
    if free.start is None and value is None:
        raise InputError("the model has no value for it. Give it a start.")
    start = array_in_si(value if free.start is None else free.start, quantity.unit)
    paths = [f"{targets[0].partition('.')[0]}.{axis}" for axis in quantity.axes]
    if free.table and not paths:
        raise InputError("its field has no breakpoints, so it cannot be a table.")
    shape = tuple(len(model.get(path)) for path in paths) if free.table else np.shape(value)
    shape = shape or (() if free.per_run else start.shape)
    full_shape = (len(recordings), *shape) if free.per_run else shape
    if start.shape not in ((), shape, full_shape):
        raise InputError(f"its start has the shape {start.shape}, but {full_shape} is needed.")

    lower, upper = valid_range = (
        max(constraint.range.lower for constraint, _ in fields),
        min(constraint.range.upper for constraint, _ in fields),
    )
    within = math.inf if free.within is None else difference_in_si(free.within, quantity.unit)
    if within <= 0:
        raise InputError("its `within` must be positive.")
    for target in targets:
        link, _, part = target.rpartition(".")
        if part == "delay" and link in mapping.links:
            if link in mapping.inputs and mapping.inputs[link].held:
                raise InputError("a held input's delay has no gradient. Give it a fixed delay.")
            reach = DELAY_SAMPLES * max(recording.channels[link].period for recording in recordings)
            reach = reach if free.within is None else within
            lower = start.min() - reach if free.lower is None else lower
            upper = start.max() + reach if free.upper is None else upper
    lower = lower if free.lower is None else max(lower, to_si(free.lower, quantity.unit))
    upper = upper if free.upper is None else min(upper, to_si(free.upper, quantity.unit))
    if not (lower < upper and (lower <= start).all() and (start <= upper).all()):
        raise InputError(f"its start must lie between its bounds, {lower:g} and {upper:g}.")
    if not quantity.range.contains(start):
        raise InputError(f"its start must be {quantity.range.words}.")
    is_log = bool(quantity.range.lower >= 0 and (start > 0).all()) if free.log is None else free.log
    if is_log and not (start > 0).all():
        raise InputError("a logarithmic search needs a positive start.")
    axes = {path: model.get(path) for path, _ in zip(paths, shape, strict=False)}
    original_start, start = start, np.broadcast_to(start, full_shape)
    pairs = list_friction_pairs(model)
    kinetic_targets = tuple(kinetic for static, kinetic in pairs if static in targets)
    static_targets = [static for static, kinetic in pairs if kinetic in targets]
    paired_values = tuple(
        (path, float(value), path in static_targets)
        for path in (*kinetic_targets, *static_targets)
        for recording in recordings
        if not free.per_run
        and not shape
        and (value := recording.model.get(path)) is not None
        and not value.ndim
    )
    layout = name, free, targets, quantity.unit, shape, start, original_start
    return Parameter(*layout, lower, upper, is_log, axes, within, kinetic_targets, paired_values, valid_range)
