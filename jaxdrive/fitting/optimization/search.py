"""The entry point of the search. The rest of a fit calls only `find_optimum`."""

import numpy as np

from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.objective.open_loop import compute_relative_errors, simulate_open_loop
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.specification import FitOptions

from .bias_correction import correct_noise_bias
from .chaos import stabilize_chaotic_fit
from .continuation import Continuation, Listener, LocalMinimum
from .multistart import SearchResult, run_multistart

MAX_OPEN_LOOP_ERROR = 0.3  # Relative to the standard deviation of the measurement.


def find_optimum(
    objective: Objective,
    options: FitOptions,
    listener: Listener = lambda *_: None,
    *,
    active: np.ndarray | None = None,
    resume_from: tuple[Vector, int] | None = None,
) -> SearchResult:
    """Return the best minimum of `objective` that the search finds.

    If an input turns out to hold measurement noise, `objective` is left with that input filtered.

    Args:
        active: The unknowns to optimize, by default all. The others stay at their start.
        resume_from: The point and the stage index of a checkpoint.
    """
    point, first_stage = resume_from or (objective.unknowns.start, 0)
    continuation = Continuation(objective, options, listener, active)
    result = run_multistart(continuation, point, first_stage)
    if active is None and options.correction is None:
        if corrected := correct_noise_bias(continuation, result):
            is_confirmed = result.is_confirmed or corrected.is_at_noise_floor
            return result._replace(best=corrected, is_confirmed=is_confirmed)
        if stable := stabilize_chaotic_fit(continuation, result.best):
            return result._replace(best=stable, is_confirmed=True)
    if options.correction is not None or not result.best.stage.gains.any() or result.best.is_at_noise_floor:
        return result
    # With a wrong model, the observer can compensate for values that fail in an open-loop simulation.
    if (error := _compute_open_loop_error(objective, result.best)) < MAX_OPEN_LOOP_ERROR:
        return result
    open_loop = find_optimum(objective, options.model_copy(update={"correction": 0}), listener, active=active)
    return open_loop if _compute_open_loop_error(objective, open_loop.best) < error / 2 else result


def _compute_open_loop_error(objective: Objective, minimum: LocalMinimum) -> float:
    residuals = simulate_open_loop(objective, minimum.solution.point, minimum.stage)
    return float(
        np.nan_to_num(compute_relative_errors(objective.problem.dataset, residuals).max(), nan=np.inf)
    )
