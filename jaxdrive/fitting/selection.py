"""Forward selection: adding the best missing term, one at a time, while held-out prediction improves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdrive.fitting.data.recording import Recording
from jaxdrive.fitting.diagnostics.missing_terms.extension import Extension
from jaxdrive.fitting.diagnostics.missing_terms.local_fit import Fit
from jaxdrive.fitting.diagnostics.missing_terms.refit import Effort, Refit
from jaxdrive.fitting.diagnostics.missing_terms.term_search import find_best_refits
from jaxdrive.fitting.diagnostics.scoring import compute_scores
from jaxdrive.fitting.diagnostics.validation import simulate_validation_run
from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.optimization.multistart import SearchResult

from .problem import Problem
from .specification import FitOptions

MAX_TERMS = 8
VALIDATION_MARGIN = 1.005  # The factor by which a term may raise the RMS error of the validation runs.
EFFORT = Effort(refit_count=6, statistic_ratio=0.2, iterations=25)  # Per added term.
MAX_ERROR_RATIO = 0.98  # Of the held-out mean squares with and without each term after the first.


class Selection(NamedTuple):
    """The result of `select_terms`. Without any `terms`, the original fit stands.

    Attributes:
        problem: The extended problem, which starts at the refitted values. Parameters keep their names.
        held_out: The validation runs with the extended model.
        terms: For `FitResult.selected_terms`, in the order of selection: each `term`, its `target`, its
            `parameters`, the `held_out_ratio` of RMS errors with and without it, and its `study_lines`.
    """

    problem: Problem
    held_out: list[Recording]
    terms: list[dict[str, Any]]


def select_terms(objective: Objective, search: SearchResult, held_out: Sequence[Recording] = ()) -> Selection:
    """Extend a fitted problem. Call it inside `fitting_context`, after the search, unless the fit failed.

    Terms are ranked by cross-validation within the fitted runs. One that worsens the prediction of the
    validation runs `held_out` is passed over, because folds of one periodic excitation cannot reveal that.
    The best minimum of `search` must have its Jacobian.
    """
    (point, evaluation, _, _), stage, _ = search.best
    fit, selected, recordings = Fit(objective, point, evaluation, stage), list[Refit](), list(held_out)
    while len(selected) < MAX_TERMS and not (selected and selected[-1].leaves_noise):
        refits = find_best_refits(fit, EFFORT, None if selected else search).refits
        refits = [x for x in refits if not selected or x.error_ratio < MAX_ERROR_RATIO]
        max_error = VALIDATION_MARGIN * _compute_validation_error(fit, recordings)
        for refit in refits:
            extended = refit.extension.apply_to_recordings(recordings)
            if not _compute_validation_error(refit.fit, extended) > max_error:
                selected.append(refit)
                fit, recordings = refit.fit, extended
                break
        else:
            break
    values = fit.objective.unknowns.named(fit.point)
    terms = [
        {
            "term": refit.scored.candidate.name,
            "target": refit.scored.candidate.target,
            "parameters": list(refit.extension.free),
            "held_out_ratio": refit.error_ratio**0.5,
            "study_lines": refit.extension.with_starts(values).format_section(),
        }
        for refit in selected
    ]
    return Selection(Extension().apply_to_problem(fit.objective.problem, values), recordings, terms)


def _compute_validation_error(fit: Fit, recordings: Sequence[Recording]) -> float:
    """Return the geometric mean of the sensors' open-loop RMS errors, or 0 without runs."""
    if not recordings:
        return 0.0
    values, options = fit.objective.unknowns.named(fit.point), FitOptions(restarts=0)
    runs = [simulate_validation_run(fit.objective, values, fit.stage, run, options) for run in recordings]
    errors = np.array([score.rmse for score in compute_scores(runs).values()])
    # A sensor that these runs lack has no error either.
    errors = errors[np.isfinite(errors)]
    return float(errors.prod() ** (1 / len(errors))) if len(errors) else np.inf
