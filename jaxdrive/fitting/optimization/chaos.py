"""Fitting under an observer where the open-loop motion is chaotic, as with strong ripple or rattle."""

from dataclasses import replace

import numpy as np

from jaxdrive.fitting.objective.objective import Objective

from .continuation import Continuation, LocalMinimum

MAX_SENSITIVITY = 1000.0  # Of an output over its standard deviation, by the logarithm of a parameter.
GAINS = (0.05, 0.2, 0.35)


def stabilize_chaotic_fit(continuation: Continuation, minimum: LocalMinimum) -> LocalMinimum | None:
    """Return the minimum under the lowest gain that tames the motion and leaves noise, if one is needed."""
    objective, stage = continuation.objective, minimum.stage
    if not stage.gains.size or stage.jacobian_width is not None or stage.scheme.kind == "exponential":
        return None
    if minimum.is_white or not _is_chaotic(objective, minimum):
        return None
    for gain in GAINS:
        if gain > stage.gains.min():
            observed = replace(stage, gains=np.maximum(stage.gains, gain))
            other = continuation.run_final_stage(minimum.solution.point, observed)
            if other.is_at_noise_floor and not _is_chaotic(objective, other):
                return other
    return None


def _is_chaotic(objective: Objective, minimum: LocalMinimum) -> bool:
    (point, evaluation, cost, _), stage, _ = minimum
    if not np.isfinite(cost):
        return False
    jacobian, segments = (
        objective.add_jacobian(point, evaluation, stage).jacobian,
        objective.problem.dataset.segments,
    )
    for sensor in range(len(objective.problem.dataset.mapping.sensors)):
        measured = np.concatenate([segment.measurements[sensor].values for segment in segments])
        rows = (part.derivatives[sensor][objective.unknowns.is_log[part.columns]] for part in jacobian)
        if len(measured) and not max(abs(x).max(initial=0) for x in rows) <= MAX_SENSITIVITY * measured.std():
            return True
    return False
