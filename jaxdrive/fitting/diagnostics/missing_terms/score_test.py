"""The score (Lagrange multiplier) test of every candidate term, on the augmented problem."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxdrive.fitting.objective.residuals import WeightedSegment, weight_evaluation
from jaxdrive.fitting.objective.weights import estimate_scales
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.stage import Stage

from .candidates import Candidate
from .local_fit import is_finite
from .probes import NEGLIGIBLE, Probes
from .regression import (
    ProjectedGram,
    Regressors,
    Whitening,
    accumulate_gram,
    compute_row_basis,
    fit_whitening,
    solve_normal_equations,
    whiten_segment,
)

# Both are exceeded by chance in under 0.3 % of correct models. A scan takes the best of many trials.
MIN_STATISTIC, MIN_SCAN_STATISTIC = 16.0, 25.0
SCAN_COUNT = 12  # The number of ripple orders and of natural frequencies.
MAX_MODE_ANGLE_PER_SAMPLE, MAX_MODE_ANGLE_PER_STEP = 1.8, 0.8  # In radians.
MODE_FREQUENCY_RATIO = 1.4  # Between neighbours on the grid.


class ScoredCandidate(NamedTuple):
    """`values` is what `build_extension` takes. Its size starts as the score test's `first_order_size`."""

    candidate: Candidate
    statistic: float
    values: dict[str, Any]
    first_order_size: float

    @property
    def min_statistic(self) -> float:
        return MIN_SCAN_STATISTIC if self.candidate.scan else MIN_STATISTIC


class _Whitener:
    """Filters each sensor's rows, and projects out each segment's initial state."""

    def __init__(self, weighted: list[WeightedSegment], whitening: Whitening, parameter_count: int) -> None:
        self.whitening, self.parameter_count = whitening, parameter_count
        self.state_bases, self.segments = [], []
        for segment in weighted:
            columns, rows = whiten_segment(segment, whitening)
            is_state = columns >= parameter_count
            self.state_bases.append(basis := compute_row_basis(rows[is_state]))
            self.segments.append(Regressors(columns[~is_state], _project_out(rows[~is_state], basis)))

    def whiten_derivatives(self, weighted: list[WeightedSegment]) -> list[Regressors]:
        whitened = (whiten_segment(segment, self.whitening) for segment in weighted)
        return [
            Regressors(columns[:-1], _project_out(rows[:-1], basis))
            for (columns, rows), basis in zip(whitened, self.state_bases, strict=True)
        ]

    def fit_noise_model(self, weighted: list[WeightedSegment]) -> Whitening:
        """Return the filters for what no column explains, so that they whiten the noise and not a term."""
        gram = accumulate_gram(self.segments, self.parameter_count)
        direction = np.append(-solve_normal_equations(gram[:-1, :-1], gram[:-1, -1:]), 1)
        remainders = [
            np.split(direction[columns] @ rows, np.cumsum(list(map(len, segment.residuals)))[:-1])
            for (columns, rows), segment in zip(self.segments, weighted, strict=True)
        ]
        return fit_whitening(remainders)


class Linearization(NamedTuple):
    """The residuals of the augmented problem, and their derivatives by all that needs no scan."""

    point: Vector
    stage: Stage
    weighted: list[WeightedSegment]
    unfiltered: _Whitener


def rank_by_score(probes: Probes, linearization: Linearization | None) -> list[ScoredCandidate]:
    """Return all candidates by falling statistic, which allows for the residuals' autocorrelation."""
    if linearization is None:
        return []
    point, stage, weighted, unfiltered = linearization
    whitener = _Whitener(weighted, unfiltered.fit_noise_model(weighted), unfiltered.parameter_count)
    scored = _score_unscanned(probes, whitener) + _scan_candidates(probes, point, stage, whitener)
    return sorted(scored, key=lambda entry: -entry.statistic)


def rank_by_cost(probes: Probes, linearization: Linearization | None) -> list[ScoredCandidate]:
    """Return the candidates that need no scan, by the decrease that they promise in the cost.

    Whitening favours high frequencies, where a real log has many small defects that matter little to a
    prediction. These statistics assume white noise, so they rank the candidates but prove nothing.
    """
    if linearization is None:
        return []
    return sorted(_score_unscanned(probes, linearization.unfiltered), key=lambda entry: -entry.statistic)


def linearize_probes(probes: Probes, point: Vector, stage: Stage) -> Linearization | None:
    """Return None if the simulation diverges. The observer of `stage` should hold the measured motion."""
    objective, active = probes.objective, ~probes.is_scanned
    active[list(probes.scan_columns.values())] = False
    stage = replace(stage, active=active)
    if not is_finite(evaluation := objective.evaluate(point, stage)):
        return None
    stage = replace(stage, scales=estimate_scales(objective.problem, evaluation.residuals, robust=False))
    weighted = weight_evaluation(evaluation, stage)
    identity = [np.ones(1)] * len(weighted[0].residuals)
    return Linearization(point, stage, weighted, _Whitener(weighted, identity, objective.unknowns.count))


def _project_gram(probes: Probes, segments: list[Regressors]) -> ProjectedGram:
    gram = accumulate_gram(segments, probes.objective.unknowns.count)
    return ProjectedGram(gram, probes.fitted_columns, sum(segment.rows.shape[1] for segment in segments))


def _score_unscanned(probes: Probes, whitener: _Whitener) -> list[ScoredCandidate]:
    projected = _project_gram(probes, whitener.segments)
    indices = [index for index in range(len(probes.candidates)) if index not in probes.scan_columns]
    return [_score_candidate(probes, index, projected, {}) for index in indices]


def _scan_candidates(
    probes: Probes, point: Vector, stage: Stage, whitener: _Whitener
) -> list[ScoredCandidate]:
    """Return each ripple at its best order and each elastic mode at its best frequency."""
    stage, point = replace(stage, active=probes.is_scanned), point.copy()
    period = max(segment.period for segment in probes.objective.problem.dataset.segments)
    max_frequency = min(MAX_MODE_ANGLE_PER_SAMPLE / period, MAX_MODE_ANGLE_PER_STEP / min(stage.step, period))
    fitted = [_select_rows(segment, [*probes.fitted_columns, -1]) for segment in whitener.segments]
    scores: dict[int, list[ScoredCandidate]] = {}
    for step in range(SCAN_COUNT if probes.scan_columns else 0):
        grid = {"order": step + 1.0, "natural_frequency": max_frequency / MODE_FREQUENCY_RATIO**step}
        for index, column in probes.scan_columns.items():
            point[column] = grid[str(probes.candidates[index].scan)]
        if is_finite(evaluation := probes.objective.evaluate(point, stage)):
            scanned = whitener.whiten_derivatives(weight_evaluation(evaluation, stage))
            projected = _project_gram(probes, list(map(_stack_rows, fitted, scanned)))
            for index in probes.scan_columns:
                scores.setdefault(index, []).append(_score_candidate(probes, index, projected, grid))
    return [max(entries, key=lambda entry: entry.statistic) for entries in scores.values()]


def _score_candidate(
    probes: Probes, index: int, projected: ProjectedGram, grid: dict[str, float]
) -> ScoredCandidate:
    candidate, columns = probes.candidates[index], probes.columns[index]
    statistic, coefficients = projected.regress_columns(columns)
    sizes = coefficients * probes.objective.unknowns.scale[columns]
    values: dict[str, Any] = {"size": sizes[0]} | (
        {candidate.scan: grid[candidate.scan]} if candidate.scan else {}
    )
    if candidate.scan == "order":
        sine, cosine = sizes.reshape(2, -1) * [[1], [NEGLIGIBLE]]
        values |= {"size": np.hypot(sine, cosine).mean(), "phase": np.arctan2(cosine, sine)}
    return ScoredCandidate(
        candidate, statistic if candidate.is_signed or values["size"] > 0 else 0.0, values, values["size"]
    )


def _project_out(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return rows - (rows @ basis.T) @ basis


def _select_rows(segment: Regressors, columns: Any) -> Regressors:
    is_selected = np.isin(segment.columns, columns)
    return Regressors(segment.columns[is_selected], segment.rows[is_selected])


def _stack_rows(first: Regressors, second: Regressors) -> Regressors:
    return Regressors(np.append(first.columns, second.columns), np.vstack([first.rows, second.rows]))
