"""The uniform time grid of a run, and its inputs on that grid."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from jaxdrive.errors import InputError
from jaxdrive.logs import Channel, to_si

from .mapping import ChannelMapping
from .noise import Samples, compute_divided_differences, compute_rms, has_equal_steps
from .recording import Recording

MAX_SAMPLES = 20_000_000
# Above `MAX_SMALL_GRID` samples, a run's `period` may be at most this many times shorter than its log's.
MAX_OVERSAMPLING, MAX_SMALL_GRID = 100, 200_000
MAX_GRID_REFINEMENT = 8  # Over the fastest channel's rate, to put every input's samples on the grid.
MAX_ALIGNED_SAMPLES = 50_000
GRID_TOLERANCE = 1e-3  # In periods.
MAX_TIMESTAMP_ROUNDING = 0.02  # In periods.
MIN_JITTER_SAMPLES = 50
EFFORT_UNITS = ("N*m", "N")
MIN_DROPOUT_JUMP = 0.25  # Relative to the input's standard deviation.
MAX_DROPOUT_SPLITS = 20
ENO_BIAS = 10.0  # By which a shifted stencil must be smoother. It amplifies noise more.


def parse_duration(amount: float | str, name: str) -> float:
    if (seconds := to_si(amount, "s")) <= 0:
        raise InputError(f"A run's {name} must be positive, not {amount}.")
    return seconds


def _fit_uniform_clock(time: Samples) -> Samples | None:
    """Return the uniform clock about which `time` scatters without drifting, if there is one."""
    if len(time) < MIN_JITTER_SAMPLES:
        return None
    index = np.arange(len(time)) - (len(time) - 1) / 2
    period = index @ (time - time[0]) / (index @ index)
    uniform = time[0] + (time - time[0]).mean() + period * index
    jitter = (time - uniform) / period
    is_independent = jitter[1:] @ jitter[:-1] < 0.5 * jitter @ jitter
    return uniform if is_independent and 10 * GRID_TOLERANCE < abs(jitter).max() < 1 else None


def remove_timestamp_jitter(channels: Mapping[str, Channel]) -> dict[str, Channel]:
    """Put channels on a uniform clock if they are smoother on it than on their timestamps.

    A logger stamps a periodic sample when it arrives. Samples that were taken at irregular times are smoother
    on their timestamps, and keep them. Channels with the same timestamps are decided together.
    """
    result = dict(channels)
    clocks: dict[bytes, list[str]] = {}
    for name, channel in channels.items():
        clocks.setdefault(channel.time.tobytes(), []).append(name)
    for names in clocks.values():
        time = channels[names[0]].time
        if (uniform := _fit_uniform_clock(time)) is None:
            continue
        signals = [channels[name].values for name in names if np.ptp(channels[name].values)]
        roughness = [
            [np.mean(abs(compute_divided_differences(clock, values))) for values in signals]
            for clock in (uniform, time)
        ]
        if np.prod(np.divide(*roughness)) < 1 and not any(
            has_equal_steps(time, values) for values in signals
        ):
            result |= {name: replace(channels[name], time=uniform) for name in names}
    return result


def _estimate_period(channel: Channel) -> float:
    intervals = np.diff(channel.time)
    # The mean, unlike the median, does not drift away from a clock whose times are rounded.
    return float(intervals[abs(intervals / channel.period - 1) < 0.6].mean())


def _is_on_grid(channel: Channel, origin: float, period: float) -> bool:
    positions = (channel.time - origin) / period
    return bool(abs(positions - np.round(positions)).max() < GRID_TOLERANCE)


def select_grid(
    recording: Recording, channels: Mapping[str, Channel], inputs: Iterable[str]
) -> tuple[float, float]:
    """Return the origin and the period of a grid that is at least as fine as every channel.

    Where the inputs have uniform clocks, it holds their samples, since resampling would cut their corners.
    A small grid holds the sensors' samples too, which saves the error of interpolating the outputs.
    """
    fastest = min(channels.values(), key=lambda channel: channel.period)
    varying = [channels[name] for name in inputs if np.ptp(channels[name].values)]
    uniform = [x for x in varying if _is_on_grid(x, x.time[0], _estimate_period(x)) and not x.is_discrete]
    primary = min(uniform, key=lambda channel: channel.period, default=fastest)
    if any(1.5 * channel.period < primary.period and not channel.is_discrete for channel in varying):
        primary = fastest
    origin, primary_period = primary.time[0], _estimate_period(primary)
    if recording.run.period is not None:
        return origin, parse_duration(recording.run.period, "period")
    min_count = math.ceil(primary_period / _estimate_period(fastest) - GRID_TOLERANCE)
    periods = [primary_period / count for count in range(min_count, MAX_GRID_REFINEMENT * min_count + 1)]
    duration = fastest.time[-1] - fastest.time[0]
    small = [period for period in periods if duration / period < MAX_ALIGNED_SAMPLES]
    for candidates, required in ((small, channels.values()), (periods, uniform)):
        for period in candidates:
            if all(_is_on_grid(channel, origin, period) for channel in required):
                return origin, period
    return origin, periods[0]


def build_grid(
    recording: Recording,
    mapping: ChannelMapping,
    channels: Mapping[str, Channel],
    origin: float,
    period: float,
) -> Samples:
    """Return the grid's times at which every input and at least one sensor are logged."""
    inputs, sensors = ([channels[name] for name in names] for names in (mapping.inputs, mapping.sensors))
    first = max(
        [min(channel.time[0] for channel in sensors or inputs), *(channel.time[0] for channel in inputs)]
    )
    last = min(
        [max(channel.time[-1] for channel in sensors or inputs), *(channel.time[-1] for channel in inputs)]
    )
    if recording.run.window:
        lower, upper = (to_si(time, "s") for time in recording.run.window)
        first, last = max(first, lower), min(last, upper)
    log_count = (last - first) / min(channel.period for channel in channels.values())
    max_count = int(np.clip(MAX_OVERSAMPLING * log_count, MAX_SMALL_GRID, MAX_SAMPLES))
    if (last - first) / period > max_count:
        raise InputError(
            f"The run {recording.name!r} spans {(last - first) / period:.3g} samples at period={period:g} s; "
            f"the limit is {max_count:,}. Give it a `window` or a longer `period`."
        )
    indices = np.arange(
        math.ceil((first - origin) / period - GRID_TOLERANCE), (last - origin) / period + GRID_TOLERANCE
    )
    return np.clip(origin + period * indices, first, last)


def _select_stencil_shifts(channel: Channel, indices: np.ndarray) -> np.ndarray:
    """Return −1, 0 or 1 for the four samples from each of `indices`, to move them off an adjacent step.

    This is essentially non-oscillatory (ENO) interpolation, with a bias toward the centered stencil.
    """
    roughness = abs(compute_divided_differences(channel.time, channel.values))
    roughness[channel.gaps[:-3] | channel.gaps[1:-2] | channel.gaps[2:-1]] = np.inf
    candidates = np.pad(roughness, 1, constant_values=np.inf)[indices + np.arange(3)[:, None]]
    return (candidates * [[ENO_BIAS], [1], [ENO_BIAS]]).argmin(axis=0) - 1


def _fill_dropouts(channel: Channel) -> Channel:
    """Return `channel` with its missing samples interpolated by cubics. Chords would attenuate it."""
    time, values = channel.time, channel.values
    counts = np.round(np.diff(time) / channel.period).astype(int)
    (indices,) = np.nonzero(
        (counts[1:-1] > 1) & ~(channel.gaps[:-3] | channel.gaps[1:-2] | channel.gaps[2:-1])
    )
    if not len(indices) or not _is_on_grid(channel, time[0], _estimate_period(channel)):
        return channel
    repeats = counts[indices + 1] - 1
    centered = np.repeat(indices, repeats) + np.arange(4)[:, None]
    steps = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats) + 1
    times = time[centered[1]] + np.diff(time)[centered[1]] * steps / np.repeat(repeats + 1, repeats)
    stencils = centered + np.repeat(_select_stencil_shifts(channel, indices), repeats)
    nodes, samples = time[stencils], values[stencils]
    cubic = sum(
        samples[i] * np.prod([(times - nodes[j]) / (nodes[i] - nodes[j]) for j in range(4) if j != i], axis=0)
        for i in range(4)
    )
    # Between steps a cubic overshoots, so the outer intervals both bound its distance from the chord.
    samples = values[centered]
    limit = abs(samples[[1, 3]] - samples[[0, 2]]).min(axis=0) + abs(samples[2] - samples[1])
    chord = np.interp(times, time, values)
    filled = np.clip(cubic, chord - limit, chord + limit)
    return replace(
        channel, time=np.insert(time, centered[2], times), values=np.insert(values, centered[2], filled)
    )


def _snap_to_grid(channel: Channel, grid: Samples) -> Channel:
    """Move timestamps that miss `grid` by their rounding onto it, or a held input would be a sample late."""
    period = (grid[-1] - grid[0]) / (len(grid) - 1)
    nearest = grid[np.clip(np.round((channel.time - grid[0]) / period), 0, len(grid) - 1).astype(int)]
    is_rounded = abs(channel.time - nearest) < MAX_TIMESTAMP_ROUNDING * min(period, channel.period)
    if not is_rounded[(grid[0] <= channel.time) & (channel.time <= grid[-1])].all():
        return channel
    return replace(channel, time=np.where(is_rounded, nearest, channel.time))


def resample_input(channel: Channel, grid: Samples, held: bool, unit: str) -> Samples:
    """Return an input at the times `grid`, with NaN where it is unknown.

    A torque or force whose samples fall between those times keeps its impulse: the error of the resampled
    signal is projected onto the grid's basis functions and added back.
    """
    held = held or channel.held
    if held and len(grid) > 1:
        channel = _snap_to_grid(channel, grid)
    if unit not in EFFORT_UNITS or len(grid) < 2:
        return channel.sample(grid, held)
    channel = channel if held else _fill_dropouts(channel)
    values, period = channel.sample(grid, held), (grid[-1] - grid[0]) / (len(grid) - 1)
    if _is_on_grid(channel, grid[0], period):
        return values
    knots = np.union1d(grid, channel.time[(grid[0] < channel.time) & (channel.time < grid[-1])])
    cells, widths = np.searchsorted(grid, knots[:-1], "right") - 1, np.diff(knots)
    correction = np.zeros(len(grid))
    for position in 0.5 + np.array([-1, 1]) / 12**0.5:  # Gauss-Legendre nodes: exact for these products.
        times = knots[:-1] + position * widths
        fraction = (times - grid[cells]) / period * (not held)
        resampled = (1 - fraction) * values[cells] + fraction * values[cells + 1]
        errors = np.nan_to_num(channel.sample(times, held) - resampled) * widths / (2 * period)
        correction += np.bincount(cells, errors * (1 - fraction), len(grid))
        correction += np.bincount(cells + 1, errors * fraction, len(grid))
    return values + correction


def find_uncertain_dropouts(channel: Channel) -> list[tuple[float, float]]:
    """Return the dropouts across which an input jumps, so that its impulse there is unknown."""
    intervals, jumps = np.diff(channel.time), abs(np.diff(channel.values))
    is_dropout = (intervals > 1.5 * channel.period) & ~channel.gaps[:-1]
    if (
        channel.held
        or not is_dropout.any()
        or not _is_on_grid(channel, channel.time[0], _estimate_period(channel))
    ):
        return []
    # A steady ramp is no jump, and neither is the usual change between samples.
    rates = np.pad(jumps / intervals, 1)
    excess = jumps - np.minimum(rates[:-2], rates[2:]) * intervals
    threshold = max(MIN_DROPOUT_JUMP * channel.values.std(), 3 * compute_rms(jumps[~is_dropout]))
    (indices,) = np.nonzero(is_dropout & (excess > threshold))
    largest = indices[np.argsort(-jumps[indices] * intervals[indices])[:MAX_DROPOUT_SPLITS]]
    return [(channel.time[index], channel.time[index + 1]) for index in largest]
