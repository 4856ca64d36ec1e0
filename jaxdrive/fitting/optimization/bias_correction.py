"""Fitting again with filtered inputs, where noise in the inputs explains the residuals."""

import itertools
from dataclasses import replace

import numpy as np

from jaxdrive.fitting.data.input_filter import filter_noisy_inputs, list_noisy_inputs
from jaxdrive.fitting.objective.noise_response import NoiseLevels, simulate_noise_response
from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.objective.residual_statistics import ResidualStatistics, compute_residual_statistics
from jaxdrive.fitting.objective.weights import MIN_SIGNIFICANT_GAIN, estimate_whitening
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.stage import Stage

from .continuation import Continuation, LocalMinimum
from .degeneracy import is_determined, restore_collapsed_parameters
from .multistart import SearchResult

# The observer is not the optimal filter, so at a high gain the disturbance that it feeds back is a bias too.
MAX_GAIN = 0.05


def correct_noise_bias(continuation: Continuation, search: SearchResult) -> LocalMinimum | None:
    """Load filtered inputs into the objective and return its minimum, or return None and change nothing."""
    objective, raw, (solution, stage, _) = continuation.objective, continuation.problem.dataset, search.best
    if stage.gains.max(initial=0) < MIN_SIGNIFICANT_GAIN or not list_noisy_inputs(raw):
        return None
    if any(
        sensor.is_above_noise for sensor in _compare_with_noise(objective, solution.point, stage).values()
    ):
        return None  # Model error, and not noise, limits the estimates.
    filtered = filter_noisy_inputs(raw)
    if len({tuple((x.start, x.length) for x in data.segments) for data in (filtered, raw)}) > 1:
        return None
    objective.load_dataset(filtered)
    low_gain = replace(stage, gains=np.minimum(stage.gains, MAX_GAIN))
    best = _minimize_innovations(continuation, solution.point, low_gain)
    # Noise in the inputs can hide a weak mode, so that the search preferred a minimum without it.
    starts = itertools.chain(search.alternatives, continuation.generate_guesses())
    for index, point in enumerate(starts if continuation.options.restarts else ()):
        if index >= len(search.alternatives) and is_determined(objective, best):
            break
        point = continuation.run_final_stage(point, best.stage).solution.point
        other = _minimize_innovations(continuation, point, low_gain)
        best = min(best, other, key=lambda minimum: minimum.noise_ratio)
    best = _minimize_innovations(continuation, best.solution.point, low_gain)
    # Whitening hides model error, so the statistics are those of the unfiltered predictor.
    objective.load_dataset(raw)
    statistics = _compare_with_noise(objective, best.solution.point, stage)
    objective.load_dataset(filtered)
    return best._replace(statistics=statistics)


def _compare_with_noise(objective: Objective, point: Vector, stage: Stage) -> dict[str, ResidualStatistics]:
    residuals = objective.compute_residuals(point, stage)
    response = simulate_noise_response(objective, point, residuals, stage, NoiseLevels(1.0, 1.0))
    return compute_residual_statistics(objective.problem, residuals, stage, response)


def _minimize_innovations(continuation: Continuation, point: Vector, stage: Stage) -> LocalMinimum:
    """One round of feasible generalized least squares, from `point` under the unwhitened `stage`."""
    residuals = continuation.objective.compute_residuals(point, stage)
    if all(np.isfinite(values).all() for part in residuals for values in part.values):
        stage = replace(stage, whitening=estimate_whitening(continuation.problem, residuals))
    return restore_collapsed_parameters(continuation, continuation.run_final_stage(point, stage))
