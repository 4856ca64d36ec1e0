"""The cost that a fit minimises: half the sum of squared weighted residuals, plus the penalties."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdrive.arrays import library_for
from jaxdrive.compiler import call_native
from jaxdrive.fitting.context import map_on_cores
from jaxdrive.fitting.data.dataset import Dataset
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.parameters.penalties import Matrix, Penalties
from jaxdrive.fitting.predictor.evaluation import Evaluation, Evaluator, SegmentJacobian, SegmentResiduals
from jaxdrive.fitting.predictor.kernel import SegmentPredictor, assign_targets, build_rows
from jaxdrive.fitting.predictor.sensor_model import compute_sensor_residuals
from jaxdrive.fitting.predictor.stage import Stage
from jaxdrive.fitting.problem import Problem

from .residuals import weight_residuals
from .whitening import whiten_sensors

JACOBIAN_REUSE_DISTANCE = 0.02
MAX_SPECULATIVE_DIRECTIONS = 16
MIN_EIGENVALUE = 1e-13
MIN_DOWNDATE_FACTOR = 0.1  # Subtracting nearly all of a sample's weight would cancel digits.
MIN_PARALLEL_ENTRIES = 50_000  # Per segment's Jacobian. With fewer, threads only contend for the interpreter.


class Quadratic(NamedTuple):
    """A cost with its gradient and its Gauss-Newton matrix."""

    cost: float
    gradient: Vector
    hessian: Matrix


def invert_information(matrix: Matrix) -> Matrix:
    """Huge, but finite, along directions of which nothing is known."""
    size = np.sqrt(np.where(np.diag(matrix) > 1e-200, np.diag(matrix), 1))
    values, vectors = np.linalg.eigh(matrix / np.outer(size, size))
    return (vectors / np.maximum(values, MIN_EIGENVALUE)) @ vectors.T / np.outer(size, size)


def _call_batch(predictor: SegmentPredictor, calls: list[Any]) -> list[Any]:
    """Return each output with a leading axis over `calls`, which are (arguments, rows) of one shape."""
    if len(calls) == 1:
        return [output[None] for output in call_native(predictor, *calls[0])[1]]
    stacked = jax.tree.map(lambda *leaves: library_for(leaves).stack(leaves), *calls)
    return jax.vmap(functools.partial(call_native, predictor))(*stacked)[1]


def _weight_sensors(residuals: list[SegmentResiduals], stage: Stage) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield each sensor's weighted residuals over all segments, and their derivatives by the scaled ones."""
    scales = stage.scales[[segment.run for segment in residuals]].T
    for parts, scale in zip(
        zip(*(segment.values for segment in residuals), strict=True), scales, strict=True
    ):
        scaled = np.concatenate(parts) / np.repeat(scale, list(map(len, parts)))
        yield weight_residuals(scaled, 1.0, stage.huber_threshold)


def _downweight_samples(gram: Matrix, rows: np.ndarray, factors: np.ndarray, outliers: np.ndarray) -> Matrix:
    """Return the Gram matrix of `rows * factors`, from that of `rows`. Factors are 1 but at `outliers`."""
    if 4 * len(outliers) > len(factors) or factors[outliers].min() < MIN_DOWNDATE_FACTOR:
        weighted = rows * factors
        return weighted @ weighted.T
    removed = rows[:, outliers] * np.sqrt(1 - factors[outliers] ** 2)
    return gram - removed @ removed.T


class Objective:
    """A function of `problem.unknowns`' search coordinates, in the form that a `Stage` gives it."""

    def __init__(self, problem: Problem, like: Evaluator | None = None) -> None:
        self.problem, self.unknowns = problem, problem.unknowns
        self.evaluator, self.penalties = Evaluator(problem, like), Penalties(problem.unknowns)
        self.penalties.precision[self.unknowns.count :] = problem.offset_precision
        self._smoothed: tuple[Any, Any, list[SegmentJacobian]] = (None, None, [])

    def with_problem(self, problem: Problem) -> "Objective":
        """Return the objective of a problem from `Problem.with_recordings`, which shares these kernels."""
        return Objective(problem, self.evaluator)

    def load_dataset(self, dataset: Dataset) -> None:
        """Replace the problem's dataset by one with segments of the same shapes and other samples."""
        self.problem.dataset, self._smoothed = dataset, (None, None, [])
        self.evaluator.load_segments(dataset.segments)

    def evaluate(self, point: Vector, stage: Stage, with_jacobian: bool = True) -> Evaluation:
        """Return the residuals at `point` and, if `with_jacobian`, their exact Jacobian."""
        evaluation, segments = self.evaluator.evaluate(point, stage, with_jacobian), self.evaluator.segments
        if not stage.is_whitened:
            return evaluation
        return Evaluation(
            [
                part._replace(values=whiten_sensors(segment, part.values, stage))
                for segment, part in zip(segments, evaluation.residuals, strict=True)
            ],
            [
                replace(part, derivatives=whiten_sensors(segment, part.derivatives, stage))
                for segment, part in zip(segments, evaluation.jacobian, strict=False)
            ],
        )

    def compute_residuals(self, point: Vector, stage: Stage) -> list[SegmentResiduals]:
        return self.evaluate(point, stage, with_jacobian=False).residuals

    def cost(self, point: Vector, evaluation: Evaluation, stage: Stage) -> float:
        """Return the cost of an `evaluation` at `point`, which is infinite if a simulation diverged."""
        with np.errstate(all="ignore"):
            total = sum(values @ values for values, _ in _weight_sensors(evaluation.residuals, stage))
        return (
            float(total / 2 + self.penalties.compute_cost(point, stage.smoothing))
            if np.isfinite(total)
            else np.inf
        )

    def is_jacobian_cheap(self, stage: Stage, limit_factor: int = 1) -> bool:
        """Whether to compute the Jacobian with a trial step's residuals, before the step is accepted."""
        return (
            stage.jacobian_width is None
            and self.evaluator.direction_count <= limit_factor * MAX_SPECULATIVE_DIRECTIONS
        )

    def compute_cost_at(self, point: Vector, stage: Stage) -> float:
        return self.cost(point, self.evaluate(point, stage, with_jacobian=False), stage)

    def linearize(self, point: Vector, stage: Stage) -> Evaluation:
        """Return the residuals at `point`, with the Jacobian that `stage` prescribes."""
        return self.add_jacobian(point, self.evaluate(point, stage, stage.jacobian_width is None), stage)

    def add_jacobian(
        self, point: Vector, evaluation: Evaluation, stage: Stage, reuse: bool = False
    ) -> Evaluation:
        """Return `evaluation` with the stage's Jacobian. With `reuse`, a smoothed one may be from nearby."""
        if stage.jacobian_width is None:
            return (
                evaluation
                if evaluation.jacobian and not evaluation.is_smoothed
                else self.evaluate(point, stage)
            )
        arrays = stage.gains, stage.active, stage.whitening
        key = (*(array.tobytes() for array in arrays), stage.scheme, stage.step, stage.jacobian_width)
        cached_key, cached_point, jacobian = self._smoothed
        if cached_key != key or (abs(point - cached_point) > reuse * JACOBIAN_REUSE_DISTANCE).any():
            smoothed_stage = replace(stage, breakaway_width=stage.jacobian_width, refinement=1)
            jacobian = self.evaluate(point, smoothed_stage).jacobian
            self._smoothed = key, point, jacobian
        return Evaluation(evaluation.residuals, jacobian, is_smoothed=True)

    def compute_data_quadratic(self, evaluation: Evaluation, stage: Stage) -> Quadratic:
        """Return the Gauss-Newton model of the data term. `evaluation` must have its Jacobian."""
        cost, gradient, hessian = 0.0, np.zeros(self.unknowns.size), np.zeros((self.unknowns.size,) * 2)
        entry_count = sum(rows.size for segment in evaluation.jacobian for rows in segment.derivatives)
        if entry_count > MIN_PARALLEL_ENTRIES * len(evaluation.jacobian):
            map_on_cores(operator.attrgetter("grams"), evaluation.jacobian)
        for sensor, (weighted, factors) in enumerate(_weight_sensors(evaluation.residuals, stage)):
            cost, products, end = cost + weighted @ weighted / 2, weighted * factors, 0
            for residuals, jacobian in zip(evaluation.residuals, evaluation.jacobian, strict=True):
                rows, scale = jacobian.derivatives[sensor], stage.scales[residuals.run, sensor]
                samples = slice(end, end := end + rows.shape[1])
                gram = jacobian.grams[sensor]
                if np.ndim(factors) and len(outliers := (factors[samples] < 1).nonzero()[0]):
                    gram = _downweight_samples(gram, rows, factors[samples], outliers)
                gradient[jacobian.columns] += rows @ products[samples] / scale
                hessian[jacobian.columns[:, None], jacobian.columns] += gram / scale**2
        return Quadratic(cost, gradient, hessian)

    def compute_quadratic(self, point: Vector, evaluation: Evaluation, stage: Stage) -> Quadratic:
        """Return the Gauss-Newton model of the whole cost. `evaluation` must have its Jacobian."""
        data, penalties, weights = (
            self.compute_data_quadratic(evaluation, stage),
            self.penalties,
            stage.smoothing,
        )
        return Quadratic(
            data.cost + penalties.compute_cost(point, weights),
            data.gradient + penalties.compute_gradient(point, weights),
            data.hessian + penalties.build_matrix(weights),
        )

    def pure_errors(self, stage: Stage) -> Callable[..., list[list[Array]]]:
        """A pure function from a point to the errors of each segment and sensor, for any JAX transformation.

        Call it in float64. It may also be given other `gains` and another `width` than the stage's.
        """
        problem, evaluator = self.problem, self.evaluator
        predictor = SegmentPredictor(problem.config, stage.scheme)
        # Segments of one shape run as one batch, so that the traced program does not grow with their number.
        batches: dict[Any, list[int]] = {}
        for index, segment in enumerate(evaluator.segments):
            structure = jax.tree.structure(evaluator.constants[segment.run])
            batches.setdefault((segment.burn_in + segment.length, segment.period, structure), []).append(
                index
            )

        def compute_errors(
            point: Array, gains: Any = stage.gains, width: Any = stage.breakaway_width
        ) -> list[list[Array]]:
            values = jnp.append(self.unknowns.values(jnp.asarray(point)), 0)[
                np.array(problem.segment_indices)
            ]
            errors = {}
            for (_, period, _), indices in batches.items():
                runtime_arguments, calls = stage.build_runtime_arguments(problem, period, gains, width), []
                for index in indices:
                    segment = evaluator.segments[index]
                    start, rows = build_rows(
                        problem.config, segment, assign_targets(problem.config, values[index])[0]
                    )
                    calls.append(
                        ((values[index], *evaluator.constants[segment.run], start, runtime_arguments), rows)
                    )
                outputs = _call_batch(predictor, calls)
                for position, index in enumerate(indices):
                    segment = evaluator.segments[index]
                    compared = [output[position][segment.burn_in :] for output in outputs]
                    residuals = compute_sensor_residuals(problem, segment, compared, values[index])
                    errors[index] = whiten_sensors(segment, residuals, stage)
            return [errors[index] for index in sorted(errors)]

        return compute_errors

    def pure_data_cost(self, stage: Stage) -> Callable[..., Float[Array, ""]]:
        """Like `pure_errors`, for the cost without penalties. Other `scales` come before the gains."""
        errors_at = self.pure_errors(stage)

        def compute_data_cost(point: Array, scales: Any = stage.scales, *runtime_arguments: Any) -> Array:
            total = sum(
                jnp.square(weight_residuals(values, scales[segment.run, i], stage.huber_threshold)[0]).sum()
                for segment, errors in zip(
                    self.problem.dataset.segments, errors_at(point, *runtime_arguments), strict=True
                )
                for i, values in enumerate(errors)
            )
            return jnp.asarray(total / 2)

        return compute_data_cost

    def pure_cost(self, stage: Stage) -> Callable[[Array], Float[Array, ""]]:
        """`cost` as a pure function of the point alone."""
        data_cost = self.pure_data_cost(stage)
        return lambda point: data_cost(point) + self.penalties.compute_cost(point, stage.smoothing)
