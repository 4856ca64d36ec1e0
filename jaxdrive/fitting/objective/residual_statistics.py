"""Whether the residuals are just the noise."""

from typing import NamedTuple

import numpy as np

from jaxdrive.fitting.data.noise import compute_rms
from jaxdrive.fitting.predictor.evaluation import SegmentResiduals
from jaxdrive.fitting.predictor.stage import Stage
from jaxdrive.fitting.problem import Problem

from .weights import normalize_by_noise

MAX_NOISE_RATIO, MAX_AUTOCORRELATION = 1.3, 0.2
MAX_LAG = 10
MIN_COARSE_STEP = (
    2.0  # In standard deviations of the noise. Noise dithers a finer rounding until it is white.
)
BURST_SAMPLES, MAX_BURST_RATIO = 25, 3.0
MAX_BURST_RESIDUAL = 8.0  # No sample counts for more, so that a stray one or two make no burst.


class ResidualStatistics(NamedTuple):
    """Of one sensor.

    Attributes:
        ratio: The residuals' RMS over what the noise explains.
        correlation: Their largest autocorrelation at lags of 1 to 10 samples.
        burst: Their largest RMS over a short block of samples, over their usual size.
    """

    ratio: float
    correlation: float
    burst: float
    is_above_noise: bool
    is_structured: bool


def _compute_lag_products(values: np.ndarray) -> np.ndarray:
    return np.array([values[lag:] @ values[:-lag] for lag in range(1, min(MAX_LAG + 1, len(values)))])


def _compute_autocorrelation(values: np.ndarray) -> np.ndarray:
    return _compute_lag_products(values) / (values @ values)


def compute_rounding_errors(problem: Problem, residuals: list[SegmentResiduals], sensor: int) -> np.ndarray:
    """Return the errors of rounding the prediction as `sensor` does, over the noise; none if it is fine.

    A signal that takes several samples to cross a step has correlated rounding errors. The measurements lie
    on the sensor's grid, so these errors are the residuals modulo its resolution.
    """
    dataset, (name, link) = problem.dataset, list(problem.dataset.mapping.sensors.items())[sensor]
    steps = np.array([run.resolution[name] for run in dataset.recordings]) / dataset.noise[:, sensor]
    if link.is_filtered or not steps.min() > MIN_COARSE_STEP:
        return np.zeros(0)
    scaled = ((part.values[sensor] / dataset.noise[part.run, sensor], steps[part.run]) for part in residuals)
    return np.concatenate([values - step * np.round(values / step) for values, step in scaled])


def _compute_feedback_factors(problem: Problem, stage: Stage) -> list[list[float]]:
    """Return, by sensor and segment, the factor that undoes the noise that the observer feeds back."""
    observed = {sensor.name: (i, sensor) for i, sensor in enumerate(problem.config.observed_sensors)}
    gains = {period: stage.convert_gains(period) for period in {x.period for x in problem.dataset.segments}}
    return [
        [
            (1 - sensor.compute_correction_fraction(gains[segment.period][i])) ** 0.5 if sensor else 1.0
            for segment in problem.dataset.segments
        ]
        for i, sensor in (observed.get(name, (0, None)) for name in problem.dataset.mapping.sensors)
    ]


def compute_residual_statistics(
    problem: Problem,
    residuals: list[SegmentResiduals],
    stage: Stage,
    noise_response: list[SegmentResiduals] | None = None,
) -> dict[str, ResidualStatistics]:
    """Compare `residuals` with white sensor noise, or with a simulated `noise_response` if it is given."""
    normalized, factors = normalize_by_noise(problem, residuals), _compute_feedback_factors(problem, stage)
    references = normalize_by_noise(problem, noise_response) if noise_response else None
    statistics = {}
    for i, (name, sensor) in enumerate(problem.dataset.mapping.sensors.items()):
        size = compute_rms(values := normalized[i])
        if not 0 < size < np.inf:
            statistics[name] = ResidualStatistics(size, 0.0, 0.0, size != 0, False)
            continue
        autocorrelation = _compute_autocorrelation(values)
        if len(rounding := compute_rounding_errors(problem, residuals, i)):
            # Noise before the rounding dithers it, and leaves any part of this correlation.
            limit = _compute_lag_products(rounding) / (values @ values)
            autocorrelation -= np.clip(autocorrelation, np.minimum(limit, 0), np.maximum(limit, 0))
        independent_count = float(len(values))
        if references:
            # By Bartlett's formula, the autocorrelations of two narrowband series differ widely by chance.
            power = abs(np.fft.rfft(references[i])) ** 2
            independent_count = 2 * power.sum() ** 2 / (power @ power)
            ratio = size / compute_rms(references[i])
            autocorrelation -= _compute_autocorrelation(references[i])
        else:
            ratio = compute_rms(values * np.repeat(factors[i], [len(part.values[i]) for part in residuals]))
        correlation, values = abs(autocorrelation).max(initial=0), values / size
        blocks = values[: len(values) // BURST_SAMPLES * BURST_SAMPLES].reshape(-1, BURST_SAMPLES)
        burst = float(np.sqrt(np.minimum(blocks**2, MAX_BURST_RESIDUAL**2).mean(axis=1).max(initial=0)))
        is_correlated = not sensor.is_filtered and correlation > max(
            MAX_AUTOCORRELATION, 4 / independent_count**0.5
        )
        is_structured = bool((is_correlated or burst > MAX_BURST_RATIO) and ratio > 0.5)
        statistics[name] = ResidualStatistics(
            float(ratio), float(correlation), burst, bool(ratio > MAX_NOISE_RATIO), is_structured
        )
    return statistics


def compute_mean_ratio(statistics: dict[str, ResidualStatistics]) -> float:
    """The geometric mean of the ratios, which ranks fits as their likelihood does for unknown noise."""
    ratios = np.array([entry.ratio for entry in statistics.values()])
    return float(np.exp(np.log(np.maximum(ratios, 1e-3)).mean())) if np.isfinite(ratios).all() else np.inf
