"""Choosing a stage's scales and observer gains from the noise and from the current residuals."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from jaxdrive.fitting.data.noise import compute_rms, estimate_robust_deviation
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.evaluation import SegmentResiduals
from jaxdrive.fitting.predictor.stage import Stage
from jaxdrive.fitting.problem import Problem

from .noise_response import NoiseLevels, simulate_noise_response
from .objective import Objective, invert_information
from .whitening import align_samples, pad_start

PROBING_GAIN, MAX_GAIN = 0.1, 0.5
MIN_SIGNIFICANT_GAIN = 0.04  # Below this Kalman gain, input noise is too weak to bias the estimates.
GAIN_REDUCTION = 10
MIN_DRIFT_FRACTION = 0.3  # Of the variance that the inputs' noise should add to the residuals.
MAX_WHITENING_ORDER = 64  # A lower order would not resolve a lightly damped mode.
MIN_SAMPLES_PER_TAP, MAX_WHITENING_SAMPLES = 40, 50_000


def normalize_by_noise(problem: Problem, residuals: list[SegmentResiduals]) -> list[np.ndarray]:
    """All errors of each sensor, over the noise of their run."""
    return [
        np.concatenate([part.values[i] / problem.dataset.noise[part.run, i] for part in residuals])
        for i in range(len(problem.dataset.mapping.sensors))
    ]


def estimate_scales(
    problem: Problem, residuals: list[SegmentResiduals], robust: bool
) -> Float[np.ndarray, "runs sensors"]:
    """The noise, widened for each sensor that the model cannot follow so closely."""
    measure = estimate_robust_deviation if robust else compute_rms
    multiples = np.array([measure(values) for values in normalize_by_noise(problem, residuals)])
    return problem.dataset.noise * np.where(np.isfinite(multiples), np.maximum(multiples, 1), 1)


def estimate_whitening(problem: Problem, residuals: list[SegmentResiduals]) -> np.ndarray:
    """Return `Stage.whitening` for unwhitened `residuals`, by regressing each sensor on the past of all.

    A sensor with filters of its own is left out, because whitening would undo them.
    """
    segments, links = problem.dataset.segments, list(problem.dataset.mapping.sensors.values())
    counts = np.array([[len(values) for values in part.values] for part in residuals])
    taps = np.zeros((len(links), len(links), MAX_WHITENING_ORDER + 1))
    taps[..., 0] = np.eye(len(links))
    sources = [index for index, link in enumerate(links) if not link.is_filtered and counts[:, index].any()]
    for position, target in enumerate(sources):
        order = min(MAX_WHITENING_ORDER, int(counts[:, target].max()) // (MIN_SAMPLES_PER_TAP * len(sources)))
        stride = int(counts[:, target].sum()) // MAX_WHITENING_SAMPLES + 1
        gram = np.zeros((len(sources) * (order + 1),) * 2)
        for segment, part in zip(segments, residuals, strict=True):
            if len(part.values[target]):
                samples = segment.measurements
                aligned = np.array(
                    [align_samples(part.values[i], samples[i], samples[target]) for i in sources]
                )
                windows = sliding_window_view(pad_start(aligned, order), order + 1, axis=1)
                rows = np.hstack(list(windows[:, ::stride, ::-1]))
                gram += rows.T @ rows
        # The present samples of earlier sensors are regressors too, which decorrelates the innovations.
        is_regressor = np.ones((len(sources), order + 1), bool)
        is_regressor[position:, 0] = False
        indices, coefficients = np.flatnonzero(is_regressor), np.zeros(is_regressor.shape)
        gram = gram[indices]
        coefficients[is_regressor] = invert_information(gram[:, indices]) @ gram[:, position * (order + 1)]
        taps[target, sources, : order + 1] -= coefficients
    return taps


def apply_correction_rate(problem: Problem, stage: Stage, rate: float) -> Stage:
    """Return `stage` with an observer that corrects every segment at `rate`, in rad/s."""
    period = min(segment.period for segment in problem.dataset.segments)
    gains = np.full(len(problem.config.observed_sensors), -np.expm1(-rate * period))
    return replace(stage, gains=gains, gain_period=period)


def estimate_kalman_gains(
    objective: Objective, point: Vector, stage: Stage
) -> Float[np.ndarray, " correcting"]:
    """The steady Kalman gains for the noise in the inputs.

    Input noise is process noise. Its effect is measured by adding as much again, with the observer on.
    """
    problem = objective.problem
    names = list(problem.dataset.mapping.inputs)
    levels = np.array([[recording.noise[name] for name in names] for recording in problem.dataset.recordings])
    levels = levels * np.array([not link.held for link in problem.dataset.mapping.inputs.values()])
    deviations = np.max(
        [segment.table[:, : len(names)].std(axis=0) for segment in problem.dataset.segments], axis=0
    )
    gains = np.zeros(len(problem.config.observed_sensors))
    if not gains.size or not (levels > 1e-5 * deviations).any():
        return gains

    probe = replace(stage, gains=gains + PROBING_GAIN)
    plain = objective.compute_residuals(point, probe)
    response = simulate_noise_response(objective, point, plain, probe, NoiseLevels(inputs=1.0, sensors=0.0))
    responses, residuals = (normalize_by_noise(problem, part) for part in (response, plain))
    # High gains keep a contact sliding and hide its static friction, so model error counts as sensor noise.
    process_noise = {
        name: change / max(compute_rms(values) * problem.can_break_away, 1)
        for name, change, values in zip(problem.dataset.mapping.sensors, responses, residuals, strict=True)
    }
    for i, (name, _, is_position) in enumerate(problem.config.observed_sensors):
        # At the best gain g, process noise leaves a variance of g/2 times the sensor's. It falls as 1/g in
        # a speed and as 1/g³ in a position.
        sensor = problem.dataset.mapping.sensors[name]
        if sensor.difference or sensor.highpass:
            continue  # The filter would remove what the observer leaves of a steady error.
        excess = estimate_robust_deviation(process_noise[name]) ** 2 / (PROBING_GAIN / 2)
        gains[i] = PROBING_GAIN * np.nan_to_num(excess) ** (0.25 if is_position else 0.5)
    longest = max(segment.length for segment in problem.dataset.segments)
    return np.where(gains * longest < 1, 0, np.minimum(gains, MAX_GAIN))


def has_drift(objective: Objective, point: Vector, stage: Stage) -> bool:
    """Return whether a weak observer leaves the drift that noise in the inputs causes.

    A broadband excitation looks like noise in the log, but causes none, because the plant received it too.
    """
    weak = replace(stage, gains=stage.gains / GAIN_REDUCTION)
    residuals = objective.compute_residuals(point, weak)
    response = simulate_noise_response(
        objective, point, residuals, weak, NoiseLevels(inputs=1.0, sensors=0.0)
    )
    actual, expected = (
        np.mean(np.concatenate(normalize_by_noise(objective.problem, part)) ** 2)
        for part in (residuals, response)
    )
    return bool(not actual - 1 < MIN_DRIFT_FRACTION * expected)
