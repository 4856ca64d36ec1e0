"""Screening, the score test, refits of the leading candidates, and the findings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.optimization.multistart import SearchResult
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.result import Estimate, Finding

from .local_fit import Fit, is_small
from .refit import Effort, Refit
from .term_search import TermSearch, find_best_refits
from .thinning import thin_fit

EFFORT = Effort(refit_count=3, statistic_ratio=0.4, iterations=15)
# In a large problem, further iterations refine a term's size but rarely change the ranking.
LARGE_PROBLEM_EFFORT = EFFORT._replace(iterations=4)
MAX_UNDETERMINED_CHANGE = 0.1  # Relative, for an estimate that has no interval.


class MissingTerms(NamedTuple):
    """The result of `detect_missing_terms`.

    Attributes:
        findings: Notes of the kind `"missing_term"`, best first. `parameters` lists the estimates that the
            term biases. `details` holds its `size` and `unit`, the `statistic`, the `held_out_ratio` of RMS
            errors with and without it, the `study_lines` that add it, and the `refitted_values`.
        biased_by: For every parameter, the terms that move its estimate out of its interval.
        leaves_noise: Whether the best term explains all residuals but the noise.
        is_local_minimum: Whether a refit showed that the search ended in a local minimum.
    """

    findings: list[Finding]
    biased_by: dict[str, list[str]]
    leaves_noise: bool = False
    is_local_minimum: bool = False


def detect_missing_terms(
    objective: Objective, search: SearchResult, estimates: Mapping[str, Estimate]
) -> MissingTerms:
    """Return the terms that the fitted model lacks. Call it inside `fitting_context`, unless the fit failed.

    Args:
        search: Its best minimum must have its Jacobian.
        estimates: The estimates with their final intervals, from `build_estimates`.
    """
    base, (refits, is_local_minimum) = _search_terms(objective, search)
    # A term's effect is the difference between two fits of the same segments.
    count = objective.unknowns.count
    thinning_shift = base.point[:count] - search.best.solution.point[:count]
    by_term: dict[tuple[str, str], Refit] = {}
    for refit in refits:  # Of two forms of one term, only the better is reported.
        by_term.setdefault(refit.scored.candidate.key, refit)
    findings = [_build_finding(refit, estimates, thinning_shift) for refit in by_term.values()]
    biased_by = {
        name: list(dict.fromkeys(str(finding.term) for finding in findings if name in finding.parameters))
        for name in estimates
    }
    return MissingTerms(findings, biased_by, any(refit.leaves_noise for refit in refits), is_local_minimum)


def is_explained_by_offset(objective: Objective, search: SearchResult) -> bool:
    """Whether a channel's offset leaves only noise. The best minimum of `search` must have its Jacobian."""
    refits = _search_terms(objective, search, is_global=False)[1].refits
    return any(refit.leaves_noise and refit.scored.candidate.name == "offset" for refit in refits)


def _search_terms(
    objective: Objective, search: SearchResult, is_global: bool = True
) -> tuple[Fit, TermSearch]:
    (point, evaluation, _, _), stage, _ = search.best
    base = thin_fit(Fit(objective, point, evaluation, stage), EFFORT.iterations)
    effort = EFFORT if is_small(base) else LARGE_PROBLEM_EFFORT
    return base, find_best_refits(base, effort._replace(is_global=is_global), search)


def _is_outside(value: Any, estimate: Estimate) -> bool:
    """Whether any entry leaves the interval or moves by two standard errors; the interval may be skewed."""
    lower, upper, stderr = (np.asarray(x, float) for x in (*estimate.interval, estimate.stderr))
    max_change = np.where(np.isfinite(stderr), 2 * stderr, MAX_UNDETERMINED_CHANGE * np.abs(estimate.value))
    return bool(np.any((value < lower) | (value > upper) | (abs(value - estimate.value) > max_change)))


def _build_finding(refit: Refit, estimates: Mapping[str, Estimate], thinning_shift: Vector) -> Finding:
    point = refit.fit.point.copy()
    point[: len(thinning_shift)] -= thinning_shift
    candidate, values = refit.scored.candidate, refit.fit.objective.unknowns.named(point)
    biased = [name for name, estimate in estimates.items() if _is_outside(values[name], estimate)]
    size, error_ratio = float(values[candidate.parameter]), refit.error_ratio**0.5
    amount = f"{candidate.parameter.rpartition('.')[2]} = {size:.3g} {candidate.unit}".removesuffix(" 1")
    if order := refit.scored.values.get("order"):
        amount += f" at order {order:g}"
    if "natural_frequency" in refit.scored.values:
        amount += f" at {values[f'{candidate.block_name}.natural_frequency'] / (2 * np.pi):.3g} Hz"
    message = (
        f"The model may lack the term {candidate.name} at {candidate.target} ({amount}). "
        f"Adding it lowers the held-out RMS error by {100 * (1 - error_ratio):.2g} %"
        + (f" and moves {', '.join(biased)} out of the 95 % interval." if biased else ".")
    )
    details = {
        "size": size,
        "unit": candidate.unit,
        "statistic": refit.scored.statistic,
        "held_out_ratio": error_ratio,
        "study_lines": refit.extension.format_section(),
        "refitted_values": values,
    }
    return Finding("note", "missing_term", message, biased, candidate.name, candidate.target, details=details)
