"""A test of the residuals alone, which spares a correct model the kernel of the score test."""

import numpy as np

from jaxdrive.fitting.objective.residual_statistics import (
    compute_mean_ratio,
    compute_residual_statistics,
    compute_rounding_errors,
)
from jaxdrive.fitting.objective.weights import normalize_by_noise

from .held_out import MAX_ERROR_RATIO
from .local_fit import Fit, is_small
from .score_test import MIN_SCAN_STATISTIC

MIN_DEVIATIONS = 4.0  # The standard deviations by which a band's power must exceed that of white noise.
MAX_UNSCREENED_SAMPLES = 20_000  # With more, a term that is worth reporting shows in the periodogram.
BAND_COUNTS = (1, 4)  # Per octave: wide bands for transients, narrow ones for resonances.


def needs_score_test(fit: Fit) -> bool:
    """Whether the problem is small and within `MAX_UNSCREENED_SAMPLES`, or its residuals are not white."""
    return (
        is_small(fit) and fit.evaluation.sample_count <= MAX_UNSCREENED_SAMPLES
    ) or has_residual_structure(fit)


def compute_noise_ratio(fit: Fit) -> float:
    return compute_mean_ratio(
        compute_residual_statistics(fit.objective.problem, fit.evaluation.residuals, fit.stage)
    )


def is_near_noise(fit: Fit) -> bool:
    statistics = compute_residual_statistics(fit.objective.problem, fit.evaluation.residuals, fit.stage)
    return not any(sensor.is_above_noise for sensor in statistics.values())


def has_residual_structure(fit: Fit) -> bool:
    """Whether the residuals exceed the noise, or have excess power in some band of frequencies.

    The excess must be at least half of what a term has to explain in order to be reported.
    """
    problem, residuals = fit.objective.problem, fit.evaluation.residuals
    statistics = compute_residual_statistics(problem, residuals, fit.stage).values()
    if any(sensor.is_above_noise or sensor.is_structured for sensor in statistics):
        return True
    series = normalize_by_noise(problem, residuals)
    required = max(MIN_SCAN_STATISTIC, (1 - MAX_ERROR_RATIO) * sum(map(len, series)))
    excesses = (
        compute_excess_power(values)
        - compute_excess_power(compute_rounding_errors(problem, residuals, sensor))
        for sensor, values in enumerate(series)
    )
    return sum(max(excess, 0) for excess in excesses) > required / 2


def compute_excess_power(values: np.ndarray) -> float:
    """Return the significant excess of the periodogram over its median level, in noise variances."""
    power = abs(np.fft.rfft(values)) ** 2 if len(values) > 8 else np.zeros(1)
    if not (level := np.median(power) / np.log(2)) > 0:
        return 0.0
    excesses = []
    for band_count in BAND_COUNTS:
        edges = np.unique((2 ** np.arange(0, np.log2(len(power)), 1 / band_count)).astype(int)) - 1
        sums, counts = np.add.reduceat(power / level, edges), np.diff(edges, append=len(power))
        # The Wilson-Hilferty cube root makes a chi-square variable normal.
        deviations = (np.cbrt(sums / counts) - 1 + 1 / (9 * counts)) * np.sqrt(9 * counts)
        excesses.append(2 * (sums - counts)[deviations > MIN_DEVIATIONS].sum())
    return float(max(excesses))
