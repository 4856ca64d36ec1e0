"""Minimizing a problem with one more term, from near the minimum without it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.optimization.continuation import Continuation
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.stage import exact_stage, refine_at_impacts
from jaxdrive.fitting.specification import FitOptions

from .extension import Extension
from .local_fit import (
    FINAL_TOLERANCE,
    Fit,
    add_jacobian,
    is_small,
    limit_step,
    minimize_locally,
    minimize_with_observer,
)
from .screening import compute_noise_ratio, has_residual_structure, is_near_noise

MIN_OBSERVER_ITERATIONS = 15
# Of the RMS errors with and without a term, below which its local minimum is worth leaving.
MAX_FRICTION_RATIO, MAX_IMPACT_RATIO = 0.5, 0.92
IMPACT_GAINS = (0.2, 0.1, 0.35, 0.2, 0.1, 0.35)
MIN_IMPROVEMENT, MAX_STALLED_ROUNDS = 1.02, 3


def extend_objective(base: Fit, point: Vector, extension: Extension) -> Objective:
    values = base.objective.unknowns.named(point)
    objective = Objective(extension.apply_to_problem(base.objective.problem, values))
    objective.evaluator.clock = base.objective.evaluator.clock
    return objective


def fit_extension(
    base: Fit, point: Vector, extension: Extension, gains: Sequence[float], iterations: int
) -> Fit:
    """Minimize the extended problem from `point`, through observer `gains` to the estimator of `base`."""
    objective, observer_iterations = (
        extend_objective(base, point, extension),
        max(iterations, MIN_OBSERVER_ITERATIONS),
    )
    point = objective.unknowns.start
    for gain in gains:
        point = minimize_with_observer(objective, point, base.stage, gain, observer_iterations)
    fit = _minimize_final_stage(base, objective, point, iterations)
    ratio = compute_noise_ratio(fit) / compute_noise_ratio(base)
    if gains and objective.unknowns.friction_pairs and ratio < MAX_FRICTION_RATIO and not is_near_noise(fit):
        # The missing term distorted the static frictions too, whose local minima only the search leaves.
        point = Continuation(objective, FitOptions(), lambda *_: None).run(fit.point).solution.point
        fit = min(fit, _minimize_final_stage(base, objective, point, iterations), key=compute_noise_ratio)
    elif (
        ratio < MAX_IMPACT_RATIO
        and is_small(base)
        and any(objective.problem.model.blocks[name].has_impacts for name in extension.blocks)
    ):
        fit = _leave_impact_minima(base, fit, extension, iterations)
    return add_jacobian(fit)


def _minimize_final_stage(base: Fit, objective: Objective, point: Vector, iterations: int) -> Fit:
    problem, exact = objective.problem, exact_stage(objective.problem, point)
    step = limit_step(problem, exact.step, base.stage)
    stage = replace(base.stage, scheme=exact.scheme, step=step, active=exact.active)
    fit = minimize_locally(objective, point, stage, iterations, 1e-3)
    return minimize_locally(
        objective, fit.point, refine_at_impacts(problem, stage), iterations, FINAL_TOLERANCE
    )


def _leave_impact_minima(base: Fit, best: Fit, extension: Extension, iterations: int) -> Fit:
    """Rattle gives the cost many shallow minima. Each observer gain smooths them in another way."""
    objective, stalled_count = best.objective, 0
    is_parameter = np.arange(len(best.point)) < objective.unknowns.count
    # The other blocks' parameters drift to compensate for mistimed impacts.
    others = [
        index
        for name, parameter in base.objective.unknowns.parameters.items()
        if not any(target.partition(".")[0] in extension.blocks for target in parameter.targets)
        for index in base.objective.unknowns.indices[name].flat
    ]
    for round_index, gain in enumerate(IMPACT_GAINS):
        if stalled_count >= MAX_STALLED_ROUNDS or not has_residual_structure(best):
            break
        point = best.point.copy()
        if round_index % 2 == 0:
            point[others] = base.point[others]
        stage = replace(best.stage, gains=np.maximum(best.stage.gains, gain), active=is_parameter)
        point = minimize_locally(objective, point, stage, MIN_OBSERVER_ITERATIONS, 1e-3).point
        fit = _minimize_final_stage(base, objective, point, iterations)
        has_improved = MIN_IMPROVEMENT * compute_noise_ratio(fit) < compute_noise_ratio(best)
        best, stalled_count = (
            min(best, fit, key=compute_noise_ratio),
            0 if has_improved else stalled_count + 1,
        )
    return best
