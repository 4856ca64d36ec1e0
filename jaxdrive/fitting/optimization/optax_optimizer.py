"""Descending with any optax optimiser."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxdrive.errors import InputError
from jaxdrive.fitting.objective.objective import Objective, Quadratic
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.evaluation import Evaluation
from jaxdrive.fitting.predictor.stage import Stage

from .levenberg_marquardt import (
    COST_ROUGHNESS,
    MAX_STEP_LENGTH,
    Solution,
    Tolerances,
    find_sensitive_indices,
    predict_undamped_decrease,
)

OPTIMIZERS = {
    "lbfgs": lambda: optax.lbfgs(linesearch=optax.scale_by_zoom_linesearch(6, initial_guess_strategy="one")),
    "adam": lambda: optax.adam(optax.exponential_decay(0.1, 30, 0.5)),
}
MAX_FORWARD_DIRECTIONS = 48  # With more unknowns, reverse mode is the cheaper way to a gradient.
MAX_STALLED_ITERATIONS, MAX_ROUNDS = 10, 12
Evaluate = Callable[[Vector], tuple[float, Vector]]


def _compute_whitening(
    objective: Objective, quadratic: Quadratic, stage: Stage, decrease: float
) -> np.ndarray:
    """Directions along which a unit step changes the cost by about `decrease`, and is never very long.

    Physical parameters differ in influence by many orders of magnitude, which no learning rate could suit.
    """
    indices = find_sensitive_indices(quadratic, stage)
    hessian = quadratic.hessian / (2 * decrease) + np.diag(objective.unknowns.is_scaled / MAX_STEP_LENGTH**2)
    size = np.sqrt(np.diag(hessian))[indices]
    values, vectors = np.linalg.eigh(hessian[np.ix_(indices, indices)] / np.outer(size, size))
    directions = np.zeros((len(hessian), len(indices)))
    directions[indices] = (vectors / np.sqrt(abs(values) + 1e-6)) @ vectors.T / size[:, None]
    return directions


class OptaxOptimizer:
    """Called like `minimize_levenberg_marquardt`. Each round of steps has newly whitened coordinates."""

    def __init__(self, optimizer: Any) -> None:
        if isinstance(optimizer, str) and optimizer in OPTIMIZERS:
            optimizer = OPTIMIZERS[optimizer]()
        if not isinstance(optimizer, optax.GradientTransformation):
            raise InputError(f"The optimizer must be from optax, or one of {list(OPTIMIZERS)}.")
        self.optimizer = optax.with_extra_args_support(optimizer)
        self._compiled: dict[Any, Any] = {}

    def _build_cost_function(self, objective: Objective, stage: Stage) -> Evaluate:
        def evaluate_forward_mode(point: Vector) -> tuple[float, Vector]:
            evaluation = objective.evaluate(point, stage, with_jacobian=stage.jacobian_width is None)
            evaluation = objective.add_jacobian(point, evaluation, stage, reuse=True)
            return objective.compute_quadratic(point, evaluation, stage)[:2]

        if objective.evaluator.direction_count <= MAX_FORWARD_DIRECTIONS:
            return evaluate_forward_mode
        key = (stage.scheme, stage.step, stage.refinement, stage.huber_threshold, stage.whitening.tobytes())
        arguments, penalties = (
            (stage.scales, stage.gains, np.array(stage.breakaway_width)),
            objective.penalties,
        )
        if key not in self._compiled:
            function = jax.jit(jax.value_and_grad(objective.pure_data_cost(stage)))
            with objective.evaluator.clock.measure_duration():
                self._compiled[key] = function.lower(objective.unknowns.start, *arguments).compile()

        def evaluate_reverse_mode(point: Vector) -> tuple[float, Vector]:
            objective.evaluator.calls += 1
            cost, gradient = self._compiled[key](point, *arguments)
            weights = stage.smoothing
            return float(cost) + penalties.compute_cost(point, weights), penalties.compute_gradient(
                point, weights
            ) + gradient

        return evaluate_reverse_mode

    def _run_round(
        self, evaluate: Evaluate, position: Any, is_stalled: Callable[[], bool], iterations: int
    ) -> None:
        cache = {}

        def value_and_gradient(position: Any) -> tuple[Any, Any]:
            if (key := np.asarray(position).tobytes()) not in cache:
                with jax.disable_jit(False):
                    cache[key] = jax.device_put(jax.tree.map(np.asarray, evaluate(np.asarray(position))))
            return cache[key]

        @jax.custom_vjp
        def value(position: Any) -> Any:
            return value_and_gradient(position)[0]

        value.defvjp(value_and_gradient, lambda gradient, weight: (weight * gradient,))
        state = self.optimizer.init(position)
        for _ in range(iterations):
            cost, gradient = value_and_gradient(position)
            if is_stalled():
                return
            # A line search runs step by step, because the compiled loop cannot be traced into another.
            with jax.disable_jit():
                extras = {"value": cost, "grad": gradient, "value_fn": value}
                update, state = self.optimizer.update(gradient, state, position, **extras)
            if not update.any() or not jnp.isfinite(update).all():
                return
            position = position + update

    def _minimize_whitened(
        self,
        objective: Objective,
        start: Solution,
        quadratic: Quadratic,
        stage: Stage,
        tolerances: Tolerances,
    ) -> tuple[Vector, float]:
        decrease = max(
            predict_undamped_decrease(objective, start.point, quadratic, stage), tolerances.absolute
        )
        directions, evaluate = (
            _compute_whitening(objective, quadratic, stage, decrease),
            self._build_cost_function(objective, stage),
        )
        best, records = start.point, [start.cost]

        def evaluate_whitened(position: Vector) -> tuple[float, Vector]:
            nonlocal best
            unconstrained = start.point + directions @ position
            point = objective.unknowns.project_feasible(unconstrained)
            cost, gradient = evaluate(point)
            if not (np.isfinite(cost) and np.isfinite(gradient).all()):
                cost, gradient = np.inf, np.zeros(len(point))
            best = point if cost < records[-1] else best
            records.append(min(cost, records[-1]))
            # At a bound, only a gradient that leads back inside counts.
            gradient = np.where((unconstrained - point) * gradient < 0, 0, gradient)
            return (cost - start.cost) / (2 * decrease), directions.T @ gradient / (2 * decrease)

        def is_stalled() -> bool:
            return (
                len(records) > MAX_STALLED_ITERATIONS
                and records[-MAX_STALLED_ITERATIONS] - records[-1]
                < 0.01 * (start.cost - records[-1]) + tolerances.absolute / 10
            )

        self._run_round(evaluate_whitened, jnp.zeros(directions.shape[1]), is_stalled, tolerances.iterations)
        return best, records[-1]

    def __call__(
        self,
        objective: Objective,
        point: Vector,
        evaluation: Evaluation,
        stage: Stage,
        tolerances: Tolerances,
        on_step: Callable[[Vector, float], None],
    ) -> Solution:
        solution = Solution(point, evaluation, objective.cost(point, evaluation, stage), False)
        for _ in range(MAX_ROUNDS):
            quadratic = objective.compute_quadratic(
                point, objective.add_jacobian(point, solution.evaluation, stage), stage
            )
            if not (np.isfinite(solution.cost) and np.isfinite(quadratic.hessian).all()):
                break
            tolerance, remaining = (
                max(tolerances.absolute, tolerances.relative * solution.cost),
                predict_undamped_decrease(objective, point, quadratic, stage),
            )
            if 0 <= remaining < tolerance:
                return solution._replace(converged=True)
            point, cost = self._minimize_whitened(objective, solution, quadratic, stage, tolerances)
            on_step(point, cost)
            decrease = solution.cost - cost
            solution = Solution(point, objective.evaluate(point, stage, with_jacobian=False), cost, False)
            if decrease < max(tolerance, COST_ROUGHNESS * cost / 10):
                # Giving up far above the floor, as with a bad learning rate, is not convergence.
                return solution._replace(converged=remaining < 0.05 * cost + tolerance)
        return solution
