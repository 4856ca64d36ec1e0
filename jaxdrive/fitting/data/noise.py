"""The size of noise, and what a channel's own samples tell of it before any model is fitted."""

import numpy as np
from jaxtyping import Bool, Float
from numpy.lib.stride_tricks import sliding_window_view

Samples = Float[np.ndarray, " samples"]
SPIKE_THRESHOLD = 8.0


def estimate_robust_deviation(values: Samples) -> float:
    """The standard deviation about zero of the normal bulk of `values`."""
    return float(np.median(abs(values))) / 0.67449 if len(values) else 0.0


def estimate_white_noise(values: Samples) -> float:
    """From third differences, which remove a smooth signal and multiply white noise by √20."""
    return estimate_robust_deviation(np.diff(values, 3)) / 20**0.5


def compute_divided_differences(time: Samples, values: Samples) -> Samples:
    """Return third divided differences, scaled so that white noise keeps its standard deviation."""
    nodes = [time[i : len(time) - 3 + i] for i in range(4)]
    weights = [1 / np.prod([nodes[i] - nodes[j] for j in range(4) if j != i], axis=0) for i in range(4)]
    # The weights sum to zero, so subtracting a sample only avoids cancellation.
    total = sum(weight * (values[i : len(time) - 3 + i] - values[:-3]) for i, weight in enumerate(weights))
    return total / np.linalg.norm(weights, axis=0)


def has_equal_steps(time: Samples, values: Samples) -> bool:
    """Whether samples were logged at equal steps of their value, so that the noise is in their times."""
    steps, intervals = abs(np.diff(values)), np.diff(time)
    step_variation, interval_variation = (
        np.median(abs(np.diff(x))) / max(np.median(x), 1e-300) for x in (steps, intervals)
    )
    return bool(np.median(steps) > 0 and interval_variation > max(1e-4, 10 * step_variation))


def estimate_resolution(values: Samples) -> float:
    """Return the smallest step between samples, which is the resolution of a quantized signal."""
    changes = np.diff(values)
    if np.count_nonzero(changes) > 0.9 * len(changes):
        # A signal that keeps moving, such as a running shaft's angle, never changes by just one count.
        changes = np.diff(changes)
    changes = abs(changes[abs(changes) > 1e-13 * abs(values).max()])
    return float(changes.min()) if len(changes) else 0.0


def estimate_sensor_noise(values: Samples, time: Samples | None = None) -> float:
    """The white noise, but no less than the rounding of the samples."""
    if time is not None and has_equal_steps(time, values):
        noise = estimate_robust_deviation(compute_divided_differences(time, values))
        return max(noise, 1e-9 * abs(values).max())
    rounding = estimate_resolution(values) / 12**0.5
    # A sensor that rests at one value, as at standstill, shows no noise there.
    third = np.diff(values, 3)[np.convolve(np.diff(values) != 0, np.ones(3), "valid") > 0]
    return max(
        min(estimate_robust_deviation(third) / 20**0.5, 3 * max(estimate_white_noise(values), rounding)),
        rounding,
        1e-9 * abs(values).max(),
        1e-30,
    )


def detect_spikes(values: Samples, noise: float) -> Bool[np.ndarray, " samples"]:
    """Samples far from the median of their neighbours, by both the noise and the signal's local movement."""
    if len(values) < 8:
        return np.zeros(len(values), bool)
    windows = sliding_window_view(np.pad(values, 3, mode="reflect"), 7)
    # Each neighbour is carried along the local slope, or a steep ramp would hide a spike.
    slope = np.median(windows[:, 4:] - windows[:, :3], axis=1, keepdims=True) / 4
    level = windows - slope * np.arange(-3, 4)
    deviations = abs(level - np.median(level, axis=1, keepdims=True))
    return deviations[:, 3] > np.maximum(SPIKE_THRESHOLD * noise, 5 * np.median(deviations, axis=1))


def compute_rms(values: np.ndarray) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.sqrt(np.mean(values**2))) if len(values) else 0.0
