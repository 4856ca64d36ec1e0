"""Continuation: minimizing a sequence of costs that goes from smooth to exact."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxdrive.errors import InputError
from jaxdrive.fitting.objective.objective import Objective
from jaxdrive.fitting.objective.residual_statistics import (
    MAX_NOISE_RATIO,
    ResidualStatistics,
    compute_mean_ratio,
    compute_residual_statistics,
)
from jaxdrive.fitting.objective.weights import (
    GAIN_REDUCTION,
    MIN_SIGNIFICANT_GAIN,
    apply_correction_rate,
    estimate_kalman_gains,
    estimate_scales,
    has_drift,
)
from jaxdrive.fitting.parameters.initial_guesses import generate_initial_guesses
from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.predictor.evaluation import Evaluation
from jaxdrive.fitting.predictor.kernel import BURN_IN_OBSERVER
from jaxdrive.fitting.predictor.stage import (
    STEP_REFINEMENT,
    Stage,
    check_step_count,
    exact_stage,
    refine_at_impacts,
    select_coarse_step,
)
from jaxdrive.fitting.specification import FitOptions

from .discontinuities import REFINEMENT_WIDTHS, predict_remaining_decrease
from .levenberg_marquardt import Solution, Tolerances, minimize_levenberg_marquardt


class ScheduleEntry(NamedTuple):
    """A high observer gain removes the local minima of mistimed events, and a large breakaway width gives
    static friction a gradient far from its true value."""

    observer_gain: float
    breakaway_width: float


SCHEDULE = (ScheduleEntry(*BURN_IN_OBSERVER), ScheduleEntry(0.1, 0.4), ScheduleEntry(0.02, 0.1))
FINAL_STAGE = len(SCHEDULE)
STATIC_RATIOS = (1.17, 1.05, 1.4, 1.25, 1.1, 1.6, 2.0)  # Static over kinetic friction.
HUBER_THRESHOLD = 5.0
JACOBIAN_WIDTH = 0.15
MAX_REWEIGHTINGS = 4
MAX_WHITE_DEVIATIONS = 4.5  # Of a sample autocorrelation, in its standard errors.
STAGE_TOLERANCE = 1e-2  # Relative to the cost, in every stage but the last.
MAX_STEPPING_CHANGE = 0.2  # Of any parameter, before the steps are selected again.
MAX_MERGE_DISTANCE = 0.1  # In scaled search coordinates.
# Called with the multistart run (0 for the best so far), the stage index, the point and the cost.
Listener = Callable[[int, int, Vector, float], None]


class LocalMinimum(NamedTuple):
    """The end of one continuation, with its final stage and each sensor's residual statistics."""

    solution: Solution
    stage: Stage
    statistics: dict[str, ResidualStatistics]

    @property
    def noise_ratio(self) -> float:
        return compute_mean_ratio(self.statistics) if np.isfinite(self.solution.cost) else np.inf

    @property
    def is_at_noise_floor(self) -> bool:
        has_model_error = any(
            sensor.is_above_noise or sensor.is_structured for sensor in self.statistics.values()
        )
        return self.solution.converged and self.noise_ratio < np.inf and not has_model_error

    @property
    def is_white(self) -> bool:
        """Whether it is at the noise floor with no significant autocorrelation, so that none is better."""
        sample_count = sum(len(segment.values[0]) for segment in self.solution.evaluation.residuals)
        limit = MAX_WHITE_DEVIATIONS / max(sample_count, 1) ** 0.5
        return self.is_at_noise_floor and all(x.correlation < limit for x in self.statistics.values())


class _Stepping(NamedTuple):
    """The steps selected at `point`. Selecting them visits every gear, so nearby points share them."""

    point: Vector
    exact: Stage
    get_coarse_step: Callable[[], float]


class Continuation:
    """Runs the stages of `SCHEDULE`, then the final stage. `active` selects the unknowns, by default all."""

    def __init__(
        self, objective: Objective, options: FitOptions, listener: Listener, active: np.ndarray | None = None
    ) -> None:
        self.objective, self.options, self.listener = objective, options, listener
        self.problem, self.unknowns = objective.problem, objective.unknowns
        self.start_index = 0  # Of the current multistart run.
        self._static_ratios: Iterator[Sequence[Any]] | None = None
        self._visited: list[tuple[int, Vector, LocalMinimum]] = []  # Where each earlier run ended each stage.
        self.adapts_smoothing = active is None
        self.active = np.ones(self.unknowns.size, bool) if active is None else active
        self.optimizer: Callable[..., Solution] = minimize_levenberg_marquardt
        self.iterations = options.iterations or 60
        if options.optimizer is not None:
            from .optax_optimizer import OptaxOptimizer

            self.optimizer, self.iterations = OptaxOptimizer(options.optimizer), options.iterations or 400

    def run(self, point: Vector, first_stage: int = 0) -> LocalMinimum:
        """Minimize from `point` through every stage from `first_stage` on.

        A run that ends a stage where an earlier run did returns that run's minimum.
        """
        stepping, visited = self._select_stepping(point), []
        for index in range(first_stage, FINAL_STAGE) if self.problem.config.observed_sensors else ():
            if (result := self._run_scheduled_stage(index, point, stepping)) is None:
                continue
            solution, stage = result
            if minimum := self._find_merged_run(index, solution, stage):
                return minimum
            visited.append((index, solution.point))
            if updated := self._update_stepping(stepping, solution.point):
                stepping, point = updated, solution.point
        exact = stepping.exact
        minimum = self._reduce_gains(self.run_final_stage(point, self._build_final_stage(point, exact)))
        required = (self._update_stepping(stepping, minimum.solution.point) or stepping).exact
        if required.step < exact.step or required.scheme != exact.scheme:
            stage = replace(minimum.stage, scheme=required.scheme, step=required.step)
            minimum = self.run_final_stage(minimum.solution.point, stage)
        if not self.unknowns.friction_pairs:  # Otherwise runs part again at their static frictions.
            self._visited += [(index, end, minimum) for index, end in visited]
        return minimum

    def _find_merged_run(self, index: int, solution: Solution, stage: Stage) -> LocalMinimum | None:
        """Return the minimum of an earlier run that ended stage `index` within tolerance of `solution`."""
        earlier = [(end, minimum) for stage_index, end, minimum in self._visited if stage_index == index]
        if not (earlier and solution.converged):
            return None
        evaluation = self.objective.add_jacobian(solution.point, solution.evaluation, stage)
        hessian = self.objective.compute_quadratic(solution.point, evaluation, stage).hessian
        for end, minimum in earlier:
            offset = end - solution.point
            is_near = abs(offset[self.unknowns.is_scaled]).max(initial=0) < MAX_MERGE_DISTANCE
            if is_near and offset @ hessian @ offset / 2 < 4 * STAGE_TOLERANCE * solution.cost:
                return minimum
        return None

    def _select_stepping(self, point: Vector) -> _Stepping:
        exact = replace(exact_stage(self.problem, point), active=self.active)
        return _Stepping(
            point, exact, functools.cache(lambda: select_coarse_step(self.problem, point, exact))
        )

    def _update_stepping(self, stepping: _Stepping, point: Vector) -> _Stepping | None:
        """Return `stepping` if `point` is near its own, otherwise a new one, or None if it is invalid."""
        old, new = (self.unknowns.values(x)[: self.unknowns.count] for x in (stepping.point, point))
        if (abs(new - old) <= MAX_STEPPING_CHANGE * abs(old)).all():
            return stepping
        return self._select_stepping(point) if self.build_exact_stage(point) else None

    def _reduce_gains(self, minimum: LocalMinimum) -> LocalMinimum:
        """Weaken the Kalman gains while the residuals lack the drift that justifies them."""
        while (
            self.options.correction is None
            and minimum.stage.gains.max(initial=0) >= MIN_SIGNIFICANT_GAIN
            and not has_drift(self.objective, minimum.solution.point, minimum.stage)
        ):
            gains = minimum.stage.gains / GAIN_REDUCTION
            stage = replace(minimum.stage, gains=np.where(gains < MIN_SIGNIFICANT_GAIN, 0, gains))
            minimum = self.run_final_stage(minimum.solution.point, stage)
        return minimum

    def generate_guesses(self) -> Iterator[Vector]:
        """Yield the initial guesses from the logs."""
        model = self.problem.build_model(self.unknowns.start, 0)
        yield from generate_initial_guesses(model, self.problem.dataset, self.unknowns, self.active)

    def build_exact_stage(self, point: Vector) -> Stage | None:
        """Return the open-loop stage at `point`, or None if the model is invalid or too stiff there."""
        with contextlib.suppress(InputError):
            stage = exact_stage(self.problem, point)
            if not check_step_count(self.problem, stage.scheme, stage.step):
                return replace(stage, active=self.active)
        return None

    def run_final_stage(self, point: Vector, stage: Stage) -> LocalMinimum:
        """Minimize and reweight until the scales and the smoothing agree with the residuals."""
        objective, penalties = self.objective, self.objective.penalties
        evaluation = objective.evaluate(point, stage, with_jacobian=False)
        is_finished = False
        for iteration in range(MAX_REWEIGHTINGS):
            scales = estimate_scales(self.problem, evaluation.residuals, robust=iteration == 0)
            changes = np.log(scales / stage.scales)
            smoothing = stage.smoothing
            if penalties.adaptive and iteration == 1 and self.adapts_smoothing:
                evaluation = objective.add_jacobian(point, evaluation, stage)
                data = objective.compute_data_quadratic(evaluation, replace(stage, scales=scales))
                if np.isfinite(data.hessian).all():
                    smoothing = penalties.maximize_evidence(point, data.gradient, data.hessian, smoothing)
            is_steady = is_finished and abs(changes).max() < 0.1 and smoothing is stage.smoothing
            stage = replace(stage, scales=scales, smoothing=smoothing)
            if is_steady:
                break
            solution = self.minimize_stage(FINAL_STAGE, point, evaluation, stage)
            point, evaluation = solution.point, solution.evaluation
            # A flat valley at the noise floor takes many short steps.
            is_finished = solution.converged or not self._may_continue(scales)
        return self._refine_minimum(solution._replace(cost=objective.cost(point, evaluation, stage)), stage)

    def _may_continue(self, scales: np.ndarray) -> bool:
        is_default = self.options.iterations is None and self.options.optimizer is None
        return is_default and bool((scales < MAX_NOISE_RATIO * self.problem.dataset.noise).all())

    def minimize_stage(
        self, index: int, point: Vector, evaluation: Evaluation, stage: Stage, tolerance: float = 1e-5
    ) -> Solution:
        def report_step(point: Vector, cost: float) -> None:
            self.listener(self.start_index, index, point, cost)

        # A rough signal inflates the estimate of its noise, and the residuals are then the better measure.
        sample_count = evaluation.sample_count
        variance = np.clip(2 * self.objective.cost(point, evaluation, stage) / max(sample_count, 1), 1e-3, 1)
        # A remaining decrease of 0.1 is 0.45 standard errors, and one of 0.01 is 0.14.
        absolute = 0.01 if self.objective.is_jacobian_cheap(stage) else 0.1
        tolerances = Tolerances(self.iterations, tolerance, absolute * float(variance))
        return self.optimizer(self.objective, point, evaluation, stage, tolerances, report_step)

    def _run_scheduled_stage(
        self, index: int, point: Vector, stepping: _Stepping
    ) -> tuple[Solution, Stage] | None:
        (gain, width), rate, exact = SCHEDULE[index], self.options.correction, stepping.exact
        if rate is not None and apply_correction_rate(self.problem, exact, rate).gains.max(initial=0) > gain:
            return None
        stage = replace(
            exact,
            gains=exact.gains + gain,
            breakaway_width=max(width, exact.breakaway_width),
            huber_threshold=HUBER_THRESHOLD,
            active=self.active & (np.arange(len(point)) < self.unknowns.count),
            step=stepping.get_coarse_step(),
        )
        if index == 1 and self.unknowns.friction_pairs:
            point = self._select_static_friction(point, stage)
        evaluation = self.objective.evaluate(point, stage)
        stage = replace(stage, scales=estimate_scales(self.problem, evaluation.residuals, robust=True))
        return self.minimize_stage(index, point, evaluation, stage, STAGE_TOLERANCE), stage

    def _build_final_stage(self, point: Vector, exact: Stage) -> Stage:
        if self.options.correction is None:
            stage = replace(exact, gains=estimate_kalman_gains(self.objective, point, exact))
        else:
            stage = apply_correction_rate(self.problem, exact, self.options.correction)
        threshold = HUBER_THRESHOLD if self.options.loss == "robust" else math.inf
        stage = refine_at_impacts(self.problem, replace(stage, huber_threshold=threshold))
        if exact.breakaway_width < JACOBIAN_WIDTH and self.problem.can_break_away:
            stage = replace(stage, jacobian_width=JACOBIAN_WIDTH)
            if self.problem.settings.step is None:
                width = stage.breakaway_width / STEP_REFINEMENT
                stage = replace(stage, refinement=STEP_REFINEMENT, breakaway_width=width)
        return stage

    def _refine_minimum(self, solution: Solution, stage: Stage) -> LocalMinimum:
        """Continue with less smoothed Jacobians. Above the noise floor, that gains nothing."""
        statistics = compute_residual_statistics(self.problem, solution.evaluation.residuals, stage)
        if stage.jacobian_width is None or any(sensor.is_above_noise for sensor in statistics.values()):
            return LocalMinimum(solution, stage, statistics)
        for width, min_decrease in REFINEMENT_WIDTHS:
            if predict_remaining_decrease(self.objective, solution, stage) < min_decrease:
                break
            narrower = replace(stage, jacobian_width=width)
            refined = self.minimize_stage(FINAL_STAGE, solution.point, solution.evaluation, narrower)
            solution = refined._replace(converged=solution.converged or refined.converged)
        statistics = compute_residual_statistics(self.problem, solution.evaluation.residuals, stage)
        return LocalMinimum(solution, stage, statistics)

    def _select_static_friction(self, point: Vector, stage: Stage) -> Vector:
        """Return `point` with new static frictions, on which the first stage's cost hardly depends.

        The first run takes the user's ratio to the kinetic friction or the default one, whichever costs less.
        Restarts take the other, and then each of `STATIC_RATIOS`.
        """
        if not self._static_ratios:
            start, pairs = self.unknowns.start, self.unknowns.friction_pairs
            given = [start[static] - start[kinetic] for static, kinetic in pairs]
            ratios = [[math.log(ratio)] * len(pairs) for ratio in STATIC_RATIOS]
            ratios.insert(1, given)
            costs = [
                self.objective.compute_cost_at(self._set_static_ratios(point, x), stage) for x in ratios[:2]
            ]
            if costs[1] < costs[0]:
                ratios[:2] = ratios[1::-1]
            self._static_ratios = itertools.cycle(ratios)
        return self._set_static_ratios(point, next(self._static_ratios))

    def _set_static_ratios(self, point: Vector, log_ratios: Sequence[Any]) -> Vector:
        point = point.copy()
        for (static, kinetic), log_ratio in zip(self.unknowns.friction_pairs, log_ratios, strict=True):
            point[static] = np.where(self.active[static], point[kinetic] + log_ratio, point[static])
        return self.unknowns.project_feasible(point)
