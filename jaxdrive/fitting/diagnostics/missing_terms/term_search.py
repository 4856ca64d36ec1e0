"""Which candidates to refit, from which points, and the order in which to report them."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxdrive.blocks.mechanics.inertia import AbstractRigidBody
from jaxdrive.errors import InputError
from jaxdrive.fitting.objective.weights import MIN_SIGNIFICANT_GAIN
from jaxdrive.fitting.optimization.multistart import SearchResult
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.stage import exact_stage

from .candidates import list_candidates
from .local_fit import (
    HIGH_GAIN,
    LOW_GAIN,
    Fit,
    build_observer_stage,
    find_linearization_point,
    has_informed_start,
    is_small,
    limit_step,
    raise_collapsed_parameters,
)
from .probes import Probes
from .refit import Effort, Proposal, Refit, Refitter, is_spurious
from .score_test import Linearization, ScoredCandidate, linearize_probes, rank_by_cost, rank_by_score
from .screening import has_residual_structure, is_near_noise, needs_score_test

TIE_STATISTIC = 10.0  # Refits whose likelihood ratio statistics differ by less fit equally well.
MIN_STATISTIC_PER_SAMPLE = 0.1  # At another minimum. It is about the explained fraction of the residuals.
ROUGH_TIE_TOLERANCE = 0.02  # Relative, of the mean square error.
CLOSE_STATISTIC_RATIO = 0.8  # Of weak terms, several that are this close may each leave only noise.
MAX_PREFERRED_LAG = 3  # In samples. Where a sensor's lag and delay tie, a longer one is taken as a delay.


class TermSearch(NamedTuple):
    refits: list[Refit]
    is_local_minimum: bool = False  # Whether a refit gained only by leaving the search's minimum.


def find_best_refits(base: Fit, effort: Effort, search: SearchResult | None = None) -> TermSearch:
    """Return the refits that predict held-out data better than `base`, which has its Jacobian; best first.

    If no term explains `base`, terms are also tested at the other minima of the `search` that found it.
    """
    if not needs_score_test(base):
        return TermSearch([])
    candidates = list_candidates(base.objective.problem, base.stage.scheme.implicit_shafts)
    refitter = Refitter(base, effort)
    # The augmented model may exceed a limit, such as the number of blocks.
    with contextlib.suppress(InputError):
        probes = Probes(base.objective, base.point, candidates)
        # Noise in an input leaves correlated residuals, which almost any term lowers a little by chance.
        has_gain = base.stage.gains.max(initial=0) >= MIN_SIGNIFICANT_GAIN
        is_process_noise = bool(search and search.best.is_at_noise_floor and has_gain)
        ranked = _refit_leading(refitter, probes, is_process_noise)
        if effort.is_global and not is_process_noise and _may_be_spurious(refitter, ranked):
            _search_globally(refitter, probes, ranked, search.alternatives if search else ())
    refits = sorted(refitter.refits, key=lambda refit: refit.error_ratio)
    if refits and refits[0].leaves_noise and is_spurious(base, refitter.base_error, refits[0]):
        return TermSearch([], True)
    others = [refit for refit in refits if not _is_tied(refit, refits[0])]
    ties = sorted(
        (refit for refit in refits if _is_tied(refit, refits[0])),
        key=lambda x: (x.scored.candidate.is_mode, _is_long_lag(x), candidates.index(x.scored.candidate)),
    )
    # Once the best term leaves only noise, the others merely imitate it.
    return TermSearch(ties if any(refit.leaves_noise for refit in ties) else ties + others)


def _refit_leading(refitter: Refitter, probes: Probes, is_process_noise: bool) -> list[ScoredCandidate]:
    """Refit the candidates that lead the score test near the minimum, and return its ranking."""
    base, ratio = refitter.base, refitter.effort.statistic_ratio
    # Near the noise, the model follows the motion unaided, and an observer would cost the test power.
    point, gains = base.point, list[float]()
    if not (is_process_noise or is_near_noise(base)):
        point, gains = find_linearization_point(base), [HIGH_GAIN, LOW_GAIN]
    linearization = _linearize_under_observer(base, probes, point, max(gains, default=0.0))
    ranked = rank_by_score(probes, linearization)
    if not (leading := _select_leading(ranked, ratio)):
        return ranked
    if leading[0].candidate.is_mode:
        # A mode imitates an input's delay, whose first-order statistic the other parameters largely absorb.
        inputs = base.objective.problem.dataset.mapping.inputs
        leading[:0] = [x for x in ranked if x.candidate.name == "delay" and x.candidate.target in inputs][:1]
    point = point if gains else raise_collapsed_parameters(base)
    first, *proposals = (Proposal(scored, point, gains) for scored in leading)
    refitter.refit_proposal(first, ranked)
    if gains and not refitter.is_finished:
        # The start from the high gain is the more robust, where the score test supports the term too.
        supported = {x.candidate.parameter: x for x in ranked if x.statistic >= x.min_statistic}
        if base.stage.gains.size:  # Without an observer, the first linearization was at the minimum.
            linearization = _linearize_at_minimum(base, probes)
        by_cost = [
            Proposal(supported[name], point, gains)
            if (name := scored.candidate.parameter) in supported
            else Proposal(scored, base.point, ())
            for scored in _select_leading(rank_by_cost(probes, linearization), ratio)
        ]
        proposals = [x for pair in itertools.zip_longest(by_cost, proposals) for x in pair if x]
    for proposal in proposals:
        is_close = proposal.scored.statistic > CLOSE_STATISTIC_RATIO * first.scored.statistic > 0
        if not refitter.is_finished or (is_close and not gains):
            refitter.refit_proposal(proposal, ranked)
    return ranked


def _may_be_spurious(refitter: Refitter, ranked: Sequence[ScoredCandidate]) -> bool:
    """Whether to test other minima too, which only a small problem that no term explains is worth."""
    base = refitter.base
    if not is_small(base) or refitter.is_explained:
        return False
    # A mode seems to be missing where one of the model's own was spent on imitating another term.
    if any(x.candidate.is_mode for x in _select_leading(ranked, 1.0)):
        return True
    return bool(refitter.refits or has_residual_structure(base)) and not has_informed_start(base)


def _search_globally(
    refitter: Refitter, probes: Probes, ranked: Sequence[ScoredCandidate], alternatives: Sequence[Vector]
) -> None:
    """Test terms away from the minimum, which a missing term can make a spurious one."""
    base = refitter.base
    for point in alternatives:
        if refitter.is_explained:
            return
        with contextlib.suppress(InputError):
            linearization = _linearize_under_observer(base, probes, point, LOW_GAIN)
            scored = [x for x in rank_by_score(probes, linearization) if _may_explain(x, base)]
            refitter.reset_tried_candidates()
            for leading in _select_leading(scored, CLOSE_STATISTIC_RATIO)[:2]:
                if not refitter.is_explained:
                    refitter.refit_proposal(Proposal(leading, point, [LOW_GAIN]), scored)
    # With unmeasured bodies, an offset is absorbed by a spurious minimum at which no linearization shows it.
    problem = base.objective.problem
    body_count = sum(isinstance(block, AbstractRigidBody) for block in problem.model.blocks.values())
    if not refitter.is_explained and 0 < len(problem.config.observed_sensors) < body_count:
        refitter.restart_with_offsets(ranked)


def _may_explain(scored: ScoredCandidate, base: Fit) -> bool:
    """Whether a term could make another minimum the best. A drifting phase hides most of a ripple."""
    if scored.candidate.scan:
        return not scored.candidate.is_mode
    adds_energy = scored.candidate.name == "viscous_friction" and scored.values["size"] < 0
    return not adds_energy and scored.statistic > MIN_STATISTIC_PER_SAMPLE * base.evaluation.sample_count


def _linearize_under_observer(base: Fit, probes: Probes, point: Vector, gain: float) -> Linearization | None:
    point = probes.extend_point(point)
    return linearize_probes(probes, point, build_observer_stage(probes.objective, point, base.stage, gain))


def _linearize_at_minimum(base: Fit, probes: Probes) -> Linearization | None:
    point = probes.extend_point(base.point)
    stage = build_observer_stage(probes.objective, point, base.stage, 0.0)
    problem = probes.objective.problem
    step = limit_step(problem, exact_stage(problem, point).step, base.stage)
    return linearize_probes(probes, point, replace(stage, step=step))


def _select_leading(ranked: Sequence[ScoredCandidate], ratio: float) -> list[ScoredCandidate]:
    return [x for x in ranked if x.statistic >= max(x.min_statistic, ratio * ranked[0].statistic)]


def _is_long_lag(refit: Refit) -> bool:
    candidate, (objective, point, _, _) = refit.scored.candidate, refit.fit
    if candidate.name != "lag":
        return False
    period = objective.problem.dataset.recordings[0].channels[candidate.target].period
    return bool(objective.unknowns.named(point)[candidate.parameter] > MAX_PREFERRED_LAG * period)


def _is_tied(refit: Refit, best: Refit) -> bool:
    tolerance = TIE_STATISTIC / best.fit.evaluation.sample_count
    is_input_term = refit.scored.candidate.target in refit.fit.objective.problem.dataset.mapping.inputs
    if is_input_term and refit.fit.stage.jacobian_width is not None:
        # Breakaways make the cost rough, so that even equivalent terms end at different errors.
        tolerance = max(tolerance, ROUGH_TIE_TOLERANCE)
    return bool(np.log(refit.error_ratio / best.error_ratio) < tolerance)
