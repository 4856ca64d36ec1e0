"""Finding a reversed sign or a wrong unit behind a poor fit.

A sensor is tested by fitting without it and regressing its readings on their prediction. An input is tested
by fitting again with another gain. A fault is reported only if it explains the error.
"""

import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxdrive.errors import InputError
from jaxdrive.fitting.data.dataset import Dataset
from jaxdrive.fitting.data.recording import Recording
from jaxdrive.fitting.inference.identifiability import MAX_VARIANCE_INFLATION
from jaxdrive.fitting.inference.information import compute_information_matrix
from jaxdrive.fitting.inference.variation import list_shared_scalars
from jaxdrive.fitting.objective.objective import Objective, invert_information
from jaxdrive.fitting.objective.open_loop import simulate_open_loop
from jaxdrive.fitting.optimization.continuation import LocalMinimum
from jaxdrive.fitting.optimization.multistart import SearchResult
from jaxdrive.fitting.optimization.search import find_optimum
from jaxdrive.fitting.parameters.parameter import resolve_parameter
from jaxdrive.fitting.predictor.evaluation import SegmentResiduals
from jaxdrive.fitting.predictor.stage import exact_stage
from jaxdrive.fitting.problem import Problem
from jaxdrive.fitting.result import Finding
from jaxdrive.fitting.specification import FitOptions, Free
from jaxdrive.logs.units import get_conversion

from .missing_terms.detection import is_explained_by_offset
from .missing_terms.local_fit import is_finite
from .run_errors import MAX_REMAINING_ERROR, compute_run_errors, regress_gain

# Open-loop errors, relative to the standard deviation of a sensor's measurements.
MIN_SUSPECT_ERROR = 0.7  # In any run. Below it, a gain or the other sensors must make the error suspect.
MAX_EXPLAINED_ERROR = 0.35
MIN_ERROR_CONTRAST = 5.0  # Between two sensors of a run. Above it, a lower error is suspect too.
MAX_SCREENED_ERROR = 0.6  # At the initial guess.
MIN_FACTOR = 1.25  # A smaller factor is a calibration error, for which the gain can be made free.
UNIT_TOLERANCE = 0.08
UNITS = {
    "rad/s": ("rad/s", "rpm", "deg/s", "rev/s"),
    "m/s": ("m/s", "km/h", "mph"),
    "rad": ("rad", "deg", "rev"),
    "m": ("m", "mm", "cm", "km", "inch", "ft"),
    "N*m": ("N*m", "kN*m", "mN*m", "lbf*ft", "lbf*inch"),
    "N": ("N", "kN", "lbf"),
    "m/s^2": ("m/s^2", "g"),
    "1": ("1", "%"),
}


class ScaleFault(NamedTuple):
    """In the run with index `run`, the channel of link `name` reads `factor` times the true value."""

    name: str
    run: int
    factor: float
    true_unit: str | None = None

    @property
    def is_named(self) -> bool:
        return self.factor == -1 or self.true_unit is not None


class _Refit(NamedTuple):
    objective: Objective
    minimum: LocalMinimum
    errors: np.ndarray  # From `compute_run_errors`.


def screen_sensor_scales(objective: Objective, options: FitOptions) -> tuple[Objective, list[Finding]]:
    """Find the faulty sensors that the initial guess already shows. Return an objective without them.

    This spares a search on contradictory data, which uses all its restarts and can take minutes.
    """
    problem, dataset, start = objective.problem, objective.problem.dataset, objective.unknowns.start
    if len(dataset.mapping.sensors) == 1:
        return objective, []
    residuals = simulate_open_loop(objective, start, exact_stage(problem, start))
    is_poor = compute_run_errors(dataset, residuals) > MAX_SCREENED_ERROR
    is_scaled = np.zeros(is_poor.shape, bool)
    for run, sensor in np.argwhere(is_poor).tolist():
        is_scaled[run, sensor] = regress_gain(dataset, residuals, run, sensor)[1] < MAX_REMAINING_ERROR
    is_suspect = np.asarray(is_scaled.any(axis=0))
    if is_suspect.all() or not is_suspect.any() or is_poor[:, ~is_suspect].any():
        return objective, []
    group = [name for name, flag in zip(dataset.mapping.sensors, is_suspect, strict=True) if flag]
    # The initial guess already predicts the other sensors, so one start suffices.
    single_start = options.model_copy(update={"restarts": 0})
    faults = _test_sensor_group(objective, group, single_start, requires_identifiability=True)
    if not faults or not all(fault.is_named for fault in faults):
        return objective, []
    reduced = objective.with_problem(_exclude_sensors(problem, {fault.name for fault in faults}))
    return reduced, [_build_finding(dataset, fault) for fault in faults]


def detect_scale_faults(objective: Objective, search: SearchResult, options: FitOptions) -> list[Finding]:
    """Return an error for each channel and run whose sign or unit explains why `search` fits poorly."""
    if (minimum := search.best).is_at_noise_floor:
        return []
    dataset = objective.problem.dataset
    residuals = simulate_open_loop(objective, minimum.solution.point, minimum.stage)
    errors = compute_run_errors(dataset, residuals)
    # A flexible model can follow part of a faulty sensor, but far less well than it follows the others.
    best_errors = np.where(errors > 0, errors, np.inf).min(axis=1, keepdims=True)
    is_poor = errors > np.clip(MIN_ERROR_CONTRAST * best_errors, MAX_EXPLAINED_ERROR, MIN_SUSPECT_ERROR)
    for run, sensor in np.argwhere(errors > MAX_EXPLAINED_ERROR).tolist():
        is_poor[run, sensor] |= regress_gain(dataset, residuals, run, sensor)[1] < MAX_REMAINING_ERROR
    if not is_poor.any():
        return []
    # An offset can imitate a factor, and costs less to test. Other terms could absorb a real factor.
    with contextlib.suppress(np.linalg.LinAlgError):
        if is_finite(minimum.solution.evaluation) and is_explained_by_offset(objective, search):
            return []
    faults = _test_sensors(objective, errors, options) or _test_gains(objective, is_poor.any(axis=1), options)
    return [_build_finding(dataset, fault) for fault in faults]


def _refit_problem(objective: Objective, problem: Problem, options: FitOptions) -> _Refit:
    objective = objective.with_problem(problem)
    # Without a sensor there are more local minima, and restarts of a linear model cost little.
    is_linear = exact_stage(problem, problem.unknowns.start).scheme.kind == "exponential"
    restarts = options.restarts if is_linear else min(options.restarts, 1)
    options = FitOptions(correction=options.correction, loss=options.loss, restarts=restarts)
    minimum = find_optimum(objective, options).best
    residuals = simulate_open_loop(objective, minimum.solution.point, minimum.stage)
    return _Refit(objective, minimum, compute_run_errors(problem.dataset, residuals))


def _replace_recordings(problem: Problem, recordings: Sequence[Recording]) -> Problem:
    return problem.with_recordings(
        recordings, problem.unknowns.named(problem.unknowns.start), for_scoring=False
    )


def _test_sensors(objective: Objective, errors: np.ndarray, options: FitOptions) -> list[ScaleFault]:
    """Leave out each sensor, worst first, then each group of sensors that share a unit.

    Of two sensors, either may explain the error, since the inertias absorb a common factor. The one whose
    factor is a known confusion of units is preferred.
    """
    mapping = objective.problem.dataset.mapping
    names = list(mapping.sensors)
    order = np.argsort(-errors.max(axis=0), kind="stable")
    groups: list[tuple[str, ...]] = [(names[index],) for index in order]
    groups += [
        tuple(other for other in names if mapping.units[other] == mapping.units[name]) for name in names
    ]
    unnamed: list[ScaleFault] = []
    for group in dict.fromkeys(groups):
        if len(group) < len(names):
            faults = _test_sensor_group(objective, group, options)
            if faults and all(fault.is_named for fault in faults):
                return faults
            unnamed = unnamed or faults
    return unnamed


def _exclude_sensors(problem: Problem, names: Collection[str]) -> Problem:
    recordings = [
        replace(
            run, excluded=run.excluded | {name: np.ones(len(run.channels[name].time), bool) for name in names}
        )
        for run in problem.dataset.recordings
    ]
    return _replace_recordings(problem, recordings)


def _test_sensor_group(
    objective: Objective, group: Collection[str], options: FitOptions, requires_identifiability: bool = False
) -> list[ScaleFault]:
    """`requires_identifiability` rules out that a free gain or ratio explains a factor."""
    dataset, faults = objective.problem.dataset, []
    try:
        refit = _refit_problem(objective, _exclude_sensors(objective.problem, group), options)
    except InputError:  # The other sensors do not cover every run.
        return []
    if refit.errors.max() > MAX_EXPLAINED_ERROR or (requires_identifiability and not _is_identifiable(refit)):
        return []
    residuals = _predict_excluded(refit, dataset)
    for sensor, name in enumerate(dataset.mapping.sensors):
        for run in range(len(dataset.recordings)) if name in group else ():
            factor, remaining = regress_gain(dataset, residuals, run, sensor)
            if remaining < MAX_REMAINING_ERROR and not 1 / MIN_FACTOR < factor < MIN_FACTOR:
                faults.append(_identify_factor(dataset, name, run, factor))
    return faults


def _is_identifiable(refit: _Refit) -> bool:
    """Whether the information matrix of the scalar parameters is regular."""
    objective, (solution, stage, _) = refit.objective, refit.minimum
    evaluation = objective.add_jacobian(solution.point, solution.evaluation, stage)
    scalars = list_shared_scalars(objective.unknowns)
    information = compute_information_matrix(objective, evaluation, stage)[np.ix_(scalars, scalars)]
    if not np.isfinite(information).all():
        return False
    inflation = np.diag(invert_information(information)) * np.diag(information)
    return bool(((inflation > 0) & (inflation < MAX_VARIANCE_INFLATION)).all())


def _predict_excluded(refit: _Refit, dataset: Dataset) -> list[SegmentResiduals]:
    """Return the residuals of `refit` on the segments of `dataset`, which hold the excluded sensors too."""
    problem, (solution, _, _) = refit.objective.problem, refit.minimum
    predictions = []
    for segment in dataset.segments:
        calibration = dataset.recordings[segment.run].calibration
        sources = [
            (source, residuals.outputs)
            for source, residuals in zip(problem.dataset.segments, solution.evaluation.residuals, strict=True)
            if source.run == segment.run
            and abs(source.start - segment.start) < (source.length + segment.length) * segment.period
        ]
        values = []
        for sensor, (name, measurement) in enumerate(
            zip(dataset.mapping.sensors, segment.measurements, strict=True)
        ):
            times = [source.start + source.period * np.arange(source.length) for source, _ in sources]
            grid = segment.start + segment.period * np.arange(segment.length)
            output = np.interp(
                grid, np.concatenate(times), np.concatenate([rows[sensor] for _, rows in sources])
            )
            values.append(calibration[f"{name}.gain"] * measurement.read(output) - measurement.values)
        predictions.append(solution.evaluation.residuals[0]._replace(run=segment.run, values=values))
    return predictions


def _test_gains(objective: Objective, is_poor: np.ndarray, options: FitOptions) -> list[ScaleFault]:
    """Reverse each input and a lone sensor, in the poor runs and in all. Then make each input's gain free."""
    problem, dataset = objective.problem, objective.problem.dataset
    mapping, all_runs = dataset.mapping, tuple(range(len(dataset.recordings)))
    free_targets = problem.get_target_values(problem.unknowns.start, 0)
    inputs = [
        name
        for name in mapping.inputs
        if not problem.model.signals[name].held
        and f"{name}.gain" not in free_targets
        and any(run.channels[name].values.any() for run in dataset.recordings)
    ]
    for runs in dict.fromkeys([all_runs, tuple(np.flatnonzero(is_poor).tolist())]):
        for name in [*inputs, *(mapping.sensors if len(mapping.sensors) == 1 else ())]:
            recordings = list(dataset.recordings)
            for run in runs:
                channel = recordings[run].channels[name]
                channels = recordings[run].channels | {name: replace(channel, values=-channel.values)}
                recordings[run] = replace(recordings[run], channels=channels)
            if (
                _refit_problem(objective, _replace_recordings(problem, recordings), options).errors.max()
                < MAX_EXPLAINED_ERROR
            ):
                return [ScaleFault(name, run, -1.0) for run in runs]
    for name in inputs:
        path, gain = f"{name}.gain", dataset.recordings[0].calibration[f"{name}.gain"]
        with contextlib.suppress(InputError):  # A run may set the gain.
            parameter = resolve_parameter(path, Free(start=gain), problem.model, mapping, dataset.recordings)
            parameters = [*problem.unknowns.parameters.values(), parameter]
            refit = _refit_problem(
                objective, Problem(problem.model, dataset, parameters, problem.settings), options
            )
            factor = gain / float(refit.objective.unknowns.named(refit.minimum.solution.point)[path])
            fault = _identify_factor(dataset, name, 0, factor)
            is_large = not 1 / MIN_FACTOR < factor < MIN_FACTOR
            if refit.errors.max() < MAX_EXPLAINED_ERROR and is_large:
                return [fault._replace(run=run) for run in all_runs]
    return []


def _identify_factor(dataset: Dataset, name: str, run: int, factor: float) -> ScaleFault:
    """Round `factor` to −1 or to the ratio of two units, if it is close to one of those."""
    if -MIN_FACTOR < factor < -1 / MIN_FACTOR:
        return ScaleFault(name, run, -1.0)
    si_unit = dataset.mapping.units[name]
    logged_scale = 1.0
    with contextlib.suppress(InputError):  # An expression is computed in SI and has no unit of its own.
        logged_scale = get_conversion(dataset.recordings[run].log_units.get(name) or si_unit, si_unit)[0]
    for unit in UNITS.get(si_unit, ()):
        ratio = logged_scale / get_conversion(unit, si_unit)[0]
        if abs(abs(factor) / ratio - 1) < UNIT_TOLERANCE:
            return ScaleFault(name, run, math.copysign(ratio, factor), unit)
    return ScaleFault(name, run, factor)


def _build_finding(dataset: Dataset, fault: ScaleFault) -> Finding:
    mapping, recording, (name, _, factor, true_unit) = dataset.mapping, dataset.recordings[fault.run], fault
    channel, gain = mapping.get_channel_name(name), recording.calibration[f"{name}.gain"]
    if factor == -1:
        message = f"In {recording.name}, the sign of {channel} is reversed (a factor of -1)."
        if len(mapping.sensors) == 1 and name in mapping.inputs:
            message += f" A reversed {mapping.get_channel_name(*mapping.sensors)} would look the same."
    else:
        message = (
            f"In {recording.name}, {channel} reads {factor:.4g} times the value that the other channels imply"
        )
        message += f", as if its unit were {true_unit}." if true_unit else ". Its unit may be wrong."
    corrected_gain = gain / factor if name in mapping.inputs else gain * factor
    message += f" Correct the channel, or set `gain = {corrected_gain:.6g}` for {name}."
    return Finding(
        "error",
        "data_fault",
        message,
        fault="sign" if factor == -1 else "unit",
        channel=channel,
        run=recording.name,
        intervals=[dataset.get_time_span(fault.run)],
        details={"link": name, "factor": factor, "unit": true_unit},
    )
