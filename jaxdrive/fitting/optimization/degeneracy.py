"""Minima at which a parameter has lost its effect, such as a damping or an inertia that fell toward zero."""

import numpy as np

from jaxdrive.fitting.objective.objective import Objective, invert_information
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.evaluation import Evaluation
from jaxdrive.fitting.predictor.stage import Stage

from .continuation import Continuation, LocalMinimum

MIN_COLLAPSE_FACTOR = 10.0  # By which a Gauss-Newton step would raise a collapsed parameter.
MAX_LOG_DEVIATION = 0.5  # Of a parameter that a minimum determines.


def find_undetermined(
    objective: Objective, point: Vector, evaluation: Evaluation, stage: Stage
) -> np.ndarray:
    """Return a mask of the active scalars that are searched over their logarithm and have a high variance."""
    evaluation = objective.add_jacobian(point, evaluation, stage, reuse=True)
    hessian = objective.compute_quadratic(point, evaluation, stage).hessian[
        np.ix_(stage.active, stage.active)
    ]
    variances = np.full(len(point), np.inf)
    if np.isfinite(hessian).all():
        variances[stage.active] = np.diag(invert_information(hessian))
    return (
        stage.active
        & objective.unknowns.is_log
        & objective.unknowns.is_scalar
        & (variances > MAX_LOG_DEVIATION**2)
    )


def is_determined(objective: Objective, minimum: LocalMinimum) -> bool:
    return not find_undetermined(objective, *minimum.solution[:2], minimum.stage).any()


def restore_collapsed_parameters(continuation: Continuation, minimum: LocalMinimum) -> LocalMinimum:
    """Minimize again if a parameter has collapsed toward zero, although the cost falls as it grows.

    The gradient by its logarithm vanishes there. The Gauss-Newton step in the value itself does not.
    """
    (point, evaluation, cost, _), stage, _ = minimum
    if not (evaluation.jacobian and np.isfinite(cost) and continuation.objective.is_jacobian_cheap(stage)):
        return minimum
    quadratic = continuation.objective.compute_quadratic(point, evaluation, stage)
    diagonal, is_log = np.diag(quadratic.hessian), continuation.unknowns.is_log
    (indices,) = np.nonzero(stage.active & (diagonal > 0))
    if not (np.isfinite(quadratic.hessian).all() and (is_log & (diagonal < 1))[indices].any()):
        return minimum
    size, step = np.sqrt(diagonal[indices]), np.zeros(len(point))
    hessian = quadratic.hessian[np.ix_(indices, indices)] / np.outer(size, size) + 1e-9 * np.eye(len(indices))
    step[indices] = -np.linalg.solve(hessian, quadratic.gradient[indices] / size) / size
    is_collapsed = is_log & (step > MIN_COLLAPSE_FACTOR)
    if not is_collapsed.any() or -step @ quadratic.gradient / 2 < 1:
        return minimum
    restored = continuation.unknowns.project_feasible(point + np.log1p(step * is_collapsed))
    if (required := continuation.build_exact_stage(restored)) is None or required.step < stage.step:
        return minimum
    other = continuation.run_final_stage(restored, stage)
    return other if other.solution.converged and other.noise_ratio < minimum.noise_ratio else minimum
