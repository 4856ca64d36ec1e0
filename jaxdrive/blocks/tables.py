"""Lookup tables of any number of axes.

A lookup reads one small corner of its table, so its cost and that of its tangents do not grow with the table.
"""

from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .base import AbstractBlock, Rule
from .fields import Scalar
from .saturation import clip
from .slopes import modified_akima_slopes, natural_spline_slopes

CUBIC_SLOPES = {"spline": natural_spline_slopes, "smooth": modified_akima_slopes}
# From a corner's entries along one axis to the value between them.
Blend = Callable[[Sequence[Scalar]], Scalar]


def interpolate(
    table: Float[Array, "..."],
    axes: Sequence[Float[Array, " _"]],
    points: Sequence[Scalar],
    method: str = "linear",
    *,
    extrapolate: bool = False,
    layer: Scalar | None = None,
) -> Scalar:
    """The value of `table` at one point, found axis by axis.

    Args:
        axes: The strictly increasing breakpoints of each axis.
        points: A scalar for each axis.
        method: `"flat"`, `"nearest"`, `"linear"`, `"lagrange"`, `"spline"` (natural) or `"smooth"`
            (modified Akima, which needs 3 points).
        extrapolate: Continue along the slope at an edge, instead of holding the edge's value.
        layer: An index into a leading axis that is not interpolated, such as the gear.
    """
    table = jnp.asarray(table, float)
    starts, sizes = ([], []) if layer is None else ([layer], [1])
    blends: list[tuple[int, Blend]] = []
    for breakpoints, point in zip(axes, points, strict=True):
        breakpoints = jnp.asarray(breakpoints, float)
        if method in CUBIC_SLOPES and breakpoints.size > 1:
            table = _with_slopes(table, len(starts), breakpoints, method)
        start, size, blend = _locate(breakpoints, point, method, extrapolate)
        starts, sizes, blends = [*starts, start], [*sizes, size], [*blends, (size, blend)]
    values = _corner(table, starts, sizes)
    for size, blend in reversed(blends):
        values = [blend(values[i : i + size]) for i in range(0, len(values), size)]
    return values[0]


def _corner(table: Array, starts: Sequence[Scalar], sizes: Sequence[int]) -> list[Scalar]:
    """The entries of a slice as scalars, in row-major order."""
    starts = [jnp.asarray(start, np.int32) for start in starts]
    corner = jax.lax.dynamic_slice(table, starts, sizes, allow_negative_indices=False)
    return list(jnp.unstack(corner.ravel()))


def _with_slopes(table: Array, axis: int, breakpoints: Array, method: str) -> Array:
    """The table with each entry along `axis` followed by its slope."""
    values = jnp.moveaxis(table, axis, -1)
    paired = jnp.stack([values, CUBIC_SLOPES[method](breakpoints, values)], axis=-1)
    return jnp.moveaxis(paired.reshape(*values.shape[:-1], -1), -1, axis)


def _passed(thresholds: Array, point: Scalar) -> Scalar:
    """How many thresholds lie at or below the point. A search would be a loop within the time loop."""
    return (point >= thresholds).sum(dtype=np.int32) if thresholds.size else 0


def _locate(breakpoints: Array, point: Scalar, method: str, extrapolate: bool) -> tuple[Scalar, int, Blend]:
    """Along one axis: the first entry to read, how many, and how to blend them."""
    if method in ("flat", "nearest") or breakpoints.size == 1:
        thresholds = breakpoints[1:] if method == "flat" else (breakpoints[:-1] + breakpoints[1:]) / 2
        return _passed(thresholds, point), 1, lambda entries: entries[0]
    index = _passed(breakpoints[1:-1], point)
    lower, upper = _corner(breakpoints, [index], [2])
    width = upper - lower
    unlimited = (point - lower) * (1 / width)
    if method in CUBIC_SLOPES:
        fraction = clip(unlimited, 0, 1)
        beyond = unlimited - fraction if extrapolate else None
        return 2 * index, 4, lambda entries: _hermite(entries, fraction, width, beyond)
    fraction = unlimited if extrapolate else clip(unlimited, 0, 1)
    if method == "linear":
        return index, 2, lambda entries: entries[0] + fraction * (entries[1] - entries[0])
    if method == "lagrange":
        return index, 2, lambda entries: (1 - fraction) * entries[0] + fraction * entries[1]
    raise ValueError(f"Unknown interpolation method {method!r}.")


def _hermite(entries: Sequence[Scalar], fraction: Scalar, width: Scalar, beyond: Scalar | None) -> Scalar:
    """The cubic with the given end values and slopes, continued in a straight line for `beyond` widths."""
    first, first_slope, last, last_slope = entries
    rise, rest = last - first, 1 - fraction
    bulge = rest * (first_slope * width - rise) - fraction * (last_slope * width - rise)
    value = first + fraction * (rise + rest * bulge)
    if beyond is None:
        return value
    return value + beyond * width * jnp.where(beyond < 0, first_slope, last_slope)


def table_rules(block: AbstractBlock, field: str) -> Iterable[Rule]:
    """A table's shape matches the `axes` that its field declares, and their breakpoints strictly increase."""
    names = block.quantities()[field].axes
    axes = [getattr(block, name) for name in names]
    shape, expected = getattr(block, field).shape, tuple(map(len, axes))
    yield shape == expected, f"{field} has the shape {shape}, but {' × '.join(names)} is {expected}"
    for name, axis in zip(names, axes, strict=True):
        axis = np.array(axis) if isinstance(axis, tuple) else axis
        yield len(axis) > 0 and (axis[1:] > axis[:-1]).all(), f"{name} must strictly increase"
