"""Short minimizations from a known minimum."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxdrive.errors import InputError
from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.objective.open_loop import compute_relative_errors
from jaxdrive.fitting.objective.weights import estimate_scales
from jaxdrive.fitting.optimization.informed_start import is_start_informed
from jaxdrive.fitting.optimization.levenberg_marquardt import Tolerances, minimize_levenberg_marquardt
from jaxdrive.fitting.parameters.initial_guesses import generate_initial_guesses
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.evaluation import Evaluation
from jaxdrive.fitting.predictor.kernel import BURN_IN_OBSERVER
from jaxdrive.fitting.predictor.stage import Stage, exact_stage, select_coarse_step
from jaxdrive.fitting.problem import Problem

HIGH_GAIN, WIDE_BREAKAWAY = BURN_IN_OBSERVER
LOW_GAIN = 0.05
FINAL_TOLERANCE = 2e-4  # The relative decrease of the cost at which a refit ends.
SMALL_STEP_COUNT, SMALL_PARAMETER_COUNT = 50_000, 9
MAX_STEPS_PER_SAMPLE = 40
MAX_START_ITERATIONS = 30
MAX_RELATIVE_ERROR = 0.1  # Of the measurement's standard deviation. A worse fit may be a spurious minimum.
# A logarithmic parameter whose Gauss-Newton curvature is below the first value is raised to the second.
COLLAPSED_CURVATURE, RESTORED_CURVATURE = 1.0, 30.0


class Fit(NamedTuple):
    """A minimum with its residuals."""

    objective: Objective
    point: Vector
    evaluation: Evaluation
    stage: Stage


def add_jacobian(fit: Fit) -> Fit:
    evaluation = fit.objective.add_jacobian(fit.point, fit.evaluation, fit.stage, reuse=True)
    return fit._replace(evaluation=evaluation)


def is_small(fit: Fit) -> bool:
    """Whether one Jacobian of all runs takes so few steps and directions that further ones cost little."""
    segments, stage = fit.objective.problem.dataset.segments, fit.stage
    step_count = stage.refinement * sum(x.length * max(x.period / stage.step, 1) for x in segments)
    return step_count * max(fit.objective.unknowns.count / SMALL_PARAMETER_COUNT, 1) ** 2 <= SMALL_STEP_COUNT


def has_informed_start(fit: Fit) -> bool:
    return is_start_informed(fit.objective, fit.point, fit.stage, fit.objective.cost(*fit[1:]))


def is_finite(evaluation: Evaluation) -> bool:
    arrays = [segment.values for segment in evaluation.residuals]
    arrays += [segment.derivatives for segment in evaluation.jacobian]
    return all(np.isfinite(array).all() for sensors in arrays for array in sensors)


def limit_step(problem: Problem, step: float, final: Stage) -> float:
    """Return `step`, or a lower limit where a degenerate model would need a much shorter one."""
    period = min(segment.period for segment in problem.dataset.segments)
    return max(step, min(final.step, period / MAX_STEPS_PER_SAMPLE))


def build_observer_stage(objective: Objective, point: Vector, final: Stage, gain: float) -> Stage:
    """Return a smooth, coarsely stepped stage at `point`, with an observer gain of at least `gain`."""
    exact = exact_stage(objective.problem, point)
    return replace(
        exact,
        gains=np.maximum(final.gains, gain),
        breakaway_width=max(WIDE_BREAKAWAY, exact.breakaway_width),
        huber_threshold=final.huber_threshold,
        step=limit_step(objective.problem, select_coarse_step(objective.problem, point, exact), final),
        smoothing=final.smoothing,
        whitening=final.whitening if gain <= final.gains.max(initial=0) else exact.whitening,
    )


def minimize_locally(
    objective: Objective, point: Vector, stage: Stage, iterations: int, tolerance: float
) -> Fit:
    """Weight each sensor by its residuals at `point`, then take Levenberg-Marquardt steps."""
    evaluation = objective.evaluate(point, stage, stage.jacobian_width is None)
    stage = replace(stage, scales=estimate_scales(objective.problem, evaluation.residuals, robust=False))
    tolerances = Tolerances(iterations, tolerance, 0.1)
    solution = minimize_levenberg_marquardt(objective, point, evaluation, stage, tolerances, lambda *_: None)
    return Fit(objective, solution.point, solution.evaluation, stage)


def minimize_with_observer(
    objective: Objective, point: Vector, final: Stage, gain: float, iterations: int
) -> Vector:
    """Return the minimum under the observer gain `gain`, unless the `final` stage's gains are as high."""
    if not (gain > final.gains).any():
        return point
    active = np.arange(len(point)) < objective.unknowns.count
    # A high gain hides static friction, which would then leave the minimum that the search found.
    for static, _ in objective.unknowns.friction_pairs:
        active[static] = False
    stage = replace(build_observer_stage(objective, point, final, gain), active=active)
    return minimize_locally(objective, point, stage, iterations, 1e-2).point


def list_initial_guesses(fit: Fit) -> list[Vector]:
    problem = fit.objective.problem
    return list(generate_initial_guesses(problem.model, problem.dataset, problem.unknowns, fit.stage.active))


def find_linearization_point(fit: Fit) -> Vector:
    """Return the minimum under a high observer gain, which a missing term distorts far less than `fit`."""
    objective, problem, starts = fit.objective, fit.objective.problem, [raise_collapsed_parameters(fit)]
    relative_error = compute_relative_errors(problem.dataset, fit.evaluation.residuals).max()
    if (is_small(fit) or relative_error > MAX_RELATIVE_ERROR) and not has_informed_start(fit):
        starts += list_initial_guesses(fit)
    if len(starts) == 1:
        return minimize_with_observer(objective, starts[0], fit.stage, HIGH_GAIN, MAX_START_ITERATIONS)
    best_point, min_log_error = fit.point, np.inf
    for start in starts:
        with contextlib.suppress(InputError), np.errstate(all="ignore"):
            point = minimize_with_observer(objective, start, fit.stage, HIGH_GAIN, MAX_START_ITERATIONS)
            residuals = objective.compute_residuals(
                point, build_observer_stage(objective, point, fit.stage, HIGH_GAIN)
            )
            if (
                log_error := np.log(compute_relative_errors(problem.dataset, residuals)).sum()
            ) < min_log_error - 0.02:
                best_point, min_log_error = point, log_error
    return best_point


def raise_collapsed_parameters(fit: Fit) -> Vector:
    """Return the point of `fit`, with the logarithmic parameters that fell to nearly zero raised again.

    A wrong model often drives a damping to zero, where its logarithm has no gradient by which to return.
    """
    objective, point, evaluation, stage = fit
    unknowns, cost = objective.unknowns, objective.cost(point, evaluation, stage)
    curvatures = np.diag(objective.compute_quadratic(point, evaluation, stage).hessian)
    for index in np.flatnonzero(
        unknowns.is_log & unknowns.is_scalar & (curvatures > 0) & (curvatures < COLLAPSED_CURVATURE)
    ):
        raised = point.copy()
        raised[index] += np.log(RESTORED_CURVATURE / curvatures[index]) / 2
        raised = unknowns.project_feasible(raised)
        # Where the residuals are linear in the parameter itself, the cost rises. On a plateau it does not.
        if RESTORED_CURVATURE / 4 < objective.compute_cost_at(raised, stage) - cost < 1.2 * cost:
            point = raised
    return point
