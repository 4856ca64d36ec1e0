"""Refitting with one more term, and confirming it on held-out data."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxdrive.errors import InputError
from jaxdrive.fitting.data.time_grid import EFFORT_UNITS
from jaxdrive.fitting.objective.open_loop import compute_relative_errors
from jaxdrive.fitting.optimization.continuation import Continuation
from jaxdrive.fitting.optimization.degeneracy import find_undetermined
from jaxdrive.fitting.optimization.multistart import run_multistart
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.specification import FitOptions

from .candidates import Candidate, build_extension
from .extended_fit import extend_objective, fit_extension
from .extension import Extension
from .held_out import FOLD_COUNT, MAX_ERROR_RATIO, HeldOutError, estimate_held_out_error
from .local_fit import (
    FINAL_TOLERANCE,
    Fit,
    add_jacobian,
    is_finite,
    is_small,
    minimize_locally,
)
from .score_test import ScoredCandidate
from .screening import compute_noise_ratio, has_residual_structure, is_near_noise

DECISIVE_ERROR_RATIO = 0.1  # Of the mean squares with and without a term that is surely the missing one.
MAX_ALIAS_RATIO = 1.5  # Of a refit's error to the best one, up to which its equivalents are refitted too.
RIPPLE_GAIN = 0.2
ALIAS = 0.03  # Candidates whose score statistics differ by less than this fraction are equal to first order.
# A term can lower the error by filtering an input's noise, by up to this fraction times the observer gain.
INPUT_NOISE_MARGIN = 0.04


class Effort(NamedTuple):
    """Up to `refit_count` candidates are refitted, of those within `statistic_ratio` of the largest."""

    refit_count: int
    statistic_ratio: float
    iterations: int  # Of the final stage. Those under an observer take coarser steps, and cost less.
    is_global: bool = True  # Whether terms may also be tested away from the minimum.


class Proposal(NamedTuple):
    """A candidate, the point at which it was scored, and the observer gains through which to refit it."""

    scored: ScoredCandidate
    point: Vector
    gains: Sequence[float]


class Refit(NamedTuple):
    """The fit with one more term. `error_ratio` compares its held-out mean square with the original's."""

    scored: ScoredCandidate
    extension: Extension
    fit: Fit
    error_ratio: float
    leaves_noise: bool


class Refitter:
    """Refits proposals within the `effort`, and keeps those that held-out data confirm."""

    def __init__(self, base: Fit, effort: Effort) -> None:
        self.base, self.effort = base, effort
        self.tried: list[Candidate] = []
        self.refits: list[Refit] = []

    @functools.cached_property
    def base_error(self) -> HeldOutError:
        return estimate_held_out_error(*self.base)

    @property
    def is_finished(self) -> bool:
        return len(self.tried) >= self.effort.refit_count or any(x.leaves_noise for x in self.refits)

    @property
    def is_explained(self) -> bool:
        """Whether a term leaves little but noise. A mode is no proof: it can also repair a wrong minimum."""
        return any(
            (refit.leaves_noise or (_is_decisive(refit.fit, self.base) and is_near_noise(refit.fit)))
            and not refit.scored.candidate.is_mode
            for refit in self.refits
        )

    def reset_tried_candidates(self) -> None:
        """Allow every candidate another refit, from another point."""
        self.tried = []

    def refit_proposal(self, proposal: Proposal, ranked: Sequence[ScoredCandidate]) -> None:
        """Refit `proposal`, its other forms, and the candidates in `ranked` that equal it to first order."""
        if not (first := self._refit_once(proposal)):
            return
        if first.error_ratio > MAX_ALIAS_RATIO * min(refit.error_ratio for refit in self.refits):
            return
        scored, best = proposal.scored, first
        for other in ranked:
            is_alias = abs(other.statistic - scored.statistic) < ALIAS * scored.statistic
            is_other_form = (
                other.candidate.key == scored.candidate.key and other.statistic >= other.min_statistic
            )
            if (is_alias or is_other_form) and not other.candidate.scan:
                refit = self._refit_once(self._propose_near(first, other))
                best = refit if refit and refit.error_ratio < best.error_ratio else best
        # On a rough cost, the later refit may only have converged further.
        is_rough = self.base.stage.jacobian_width is not None
        if is_rough and best is not first and not scored.candidate.scan:
            again = self._propose_near(best, scored)
            refit = _refit_candidate(self.base, self.base_error, again, self.effort.iterations)
            if refit and refit.error_ratio < first.error_ratio:
                self.refits = [refit if x is first else x for x in self.refits]

    def _propose_near(self, refit: Refit, other: ScoredCandidate) -> Proposal:
        """Start `other` at the minimum of `refit`, so that the two do not end in different local minima."""
        values, count = (
            refit.fit.objective.unknowns.named(refit.fit.point),
            self.base.objective.unknowns.count,
        )
        growth = abs(float(values[refit.scored.candidate.parameter]) / refit.scored.first_order_size)
        point = np.append(refit.fit.point[:count], self.base.point[count:])
        return Proposal(other._replace(values={"size": other.first_order_size * growth}), point, ())

    def restart_with_offsets(self, ranked: Sequence[ScoredCandidate]) -> None:
        """Repeat the whole search with the leading torque or force offset free."""
        mapping = self.base.objective.problem.dataset.mapping
        efforts = [name for name in mapping.inputs if mapping.units[name] in EFFORT_UNITS]
        offsets = [x for x in ranked if x.candidate.name == "offset" and x.candidate.target in efforts]
        if not offsets:
            return
        scored, base = offsets[0], self.base
        with contextlib.suppress(InputError):
            extension = build_extension(base.objective.problem, scored.candidate, {"size": 0.0})
            objective, count = extend_objective(base, base.point, extension), base.objective.unknowns.count
            search = run_multistart(
                Continuation(objective, FitOptions(), lambda *_: None), objective.unknowns.start
            )
            point, parameter = search.best.solution.point, scored.candidate.parameter
            # An extension's size is added to the offset that the study already gives.
            size = objective.unknowns.named(point)[parameter] - extension.free[parameter].start
            proposal = Proposal(
                scored._replace(values={"size": size}), np.append(point[:count], base.point[count:]), ()
            )
            refit = _refit_candidate(base, self.base_error, proposal, self.effort.iterations)
            if refit and refit.leaves_noise:
                self.refits.append(refit)

    def _refit_once(self, proposal: Proposal) -> Refit | None:
        if proposal.scored.candidate in self.tried or len(self.tried) > self.effort.refit_count:
            return None
        self.tried.append(proposal.scored.candidate)
        iterations = self.effort.iterations
        refit = _refit_candidate(self.base, self.base_error, proposal, iterations)
        if refit is None and proposal.scored.candidate.scan == "order" and len(self.tried) == 1:
            # Ripple can make the open-loop motion chaotic, so the two models are compared under an observer.
            stage = replace(self.base.stage, gains=np.maximum(self.base.stage.gains, RIPPLE_GAIN))
            objective, dataset = self.base.objective, self.base.objective.problem.dataset
            starts = [proposal.point, *([] if proposal.point is self.base.point else [self.base.point])]
            base = min(
                (minimize_locally(objective, x, stage, iterations, FINAL_TOLERANCE) for x in starts),
                key=lambda fit: np.nan_to_num(
                    compute_relative_errors(dataset, fit.evaluation.residuals).prod(), nan=np.inf
                ),
            )
            if is_finite((base := add_jacobian(base)).evaluation):
                refit = _refit_candidate(base, estimate_held_out_error(*base), proposal, iterations)
        if refit:
            self.refits.append(refit)
        return refit


def is_spurious(base: Fit, base_error: HeldOutError, refit: Refit) -> bool:
    """Whether `refit` gained only by leaving a poor local minimum, which the original model can leave too."""
    if not is_small(base):
        return False
    point, count = refit.fit.point, base.objective.unknowns.count
    if refit.scored.candidate.is_mode:
        # The new mode may have replaced one of the model's own, whose parameters are then redundant.
        return bool(find_undetermined(*refit.fit)[:count].sum() >= 2)
    with contextlib.suppress(InputError):
        restricted = fit_extension(base, np.append(point[:count], base.point[count:]), Extension(), (), 3)
        if is_finite(restricted.evaluation):
            scales = replace(restricted.stage, scales=base.stage.scales)
            ratio, _ = estimate_held_out_error(*restricted._replace(stage=scales)).compute_ratios(base_error)
            return refit.error_ratio > MAX_ERROR_RATIO * ratio
    return False


def _refit_candidate(
    base: Fit, base_error: HeldOutError, proposal: Proposal, iterations: int
) -> Refit | None:
    scored, point, gains = proposal
    try:
        extension = build_extension(base.objective.problem, scored.candidate, scored.values)
        fit = fit_extension(base, point, extension, gains, iterations)
    except InputError:  # The term took the model out of its valid range.
        return None
    if not is_finite(fit.evaluation):
        return None
    error = estimate_held_out_error(*fit._replace(stage=replace(fit.stage, scales=base.stage.scales)))
    ratio, fold_ratios = error.compute_ratios(base_error)
    max_ratio = MAX_ERROR_RATIO - INPUT_NOISE_MARGIN * base.stage.gains.max(initial=0)
    if not (ratio < max_ratio and (fold_ratios < 1).sum() > FOLD_COUNT / 2):
        return None
    extension = extension.with_starts(fit.objective.unknowns.named(fit.point))
    return Refit(scored, extension, fit, ratio, not has_residual_structure(fit))


def _is_decisive(fit: Fit, base: Fit) -> bool:
    return (compute_noise_ratio(fit) / compute_noise_ratio(base)) ** 2 < DECISIVE_ERROR_RATIO
