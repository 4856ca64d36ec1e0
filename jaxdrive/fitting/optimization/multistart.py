"""Multistart: repeating the continuation from other points while the residuals exceed the noise."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxdrive.fitting.parameters.parameterization import Vector

from .continuation import FINAL_STAGE, Continuation, LocalMinimum
from .degeneracy import is_determined, restore_collapsed_parameters
from .discontinuities import scan_static_friction
from .informed_start import MAX_INFORMED_FACTOR, compute_structural_distance, is_start_informed

MAX_COORDINATE_SCANS = 3
SAME_MINIMUM_RATIO = 1.02  # Of two minima's noise ratios.
MIN_GUESS_GAIN = 1.05  # Of the noise ratio, for a guess from the log to replace the user's start.
MAX_EVIDENT_FACTOR = 10.0  # Between the user's start and a minimum for which it is evidence.
MIN_DISTINCT_FACTOR = 1.3  # Between the inertias or stiffnesses of two minima.
MAX_ALTERNATIVES, MAX_ALTERNATIVE_RATIO = 4, 4.0  # The ratio is that of their residuals to the best.
MAX_CHEAP_STEPS = 4e5  # Solver steps of the first start, below which further starts cost little.
MAX_EXPLORATION_STEPS = 2e6  # Solver steps of the whole search, after which a confirmed minimum ends it.


class SearchResult(NamedTuple):
    """The outcome of a multistart search.

    Attributes:
        is_confirmed: False if the residuals exceed the noise and no other start reached as low a cost.
        alternatives: The next distinct minima, best first. With a wrong model, one may be nearer the truth.
    """

    best: LocalMinimum
    start_count: int
    is_confirmed: bool
    alternatives: Sequence[Vector] = ()


class _Multistart:
    """The best minimum so far, and the start around which restarts are drawn."""

    def __init__(self, continuation: Continuation, point: Vector, first_stage: int) -> None:
        self.continuation, self.center = continuation, continuation.unknowns.start
        self.start_count, self.is_confirmed = 1, False
        self.minima = [continuation.run(point, first_stage)]
        self._accept_minimum(self.minima[0])

    def _accept_minimum(self, minimum: LocalMinimum) -> None:
        minimum = restore_collapsed_parameters(self.continuation, minimum)
        self.best, self.ratio_before_scans = (
            _scan_coordinates(self.continuation, minimum),
            minimum.noise_ratio,
        )
        self.is_confirmed = False

    def run_start(self, point: Vector, first_stage: int = 0) -> bool:
        """Run the continuation once more, and return whether it found a better minimum."""
        continuation = self.continuation
        continuation.start_index, self.start_count = self.start_count, self.start_count + 1
        self.minima.append(other := continuation.run(point, first_stage))
        is_same = any(
            1 / SAME_MINIMUM_RATIO < other.noise_ratio / min(known, 1e300) < SAME_MINIMUM_RATIO
            for known in (self.best.noise_ratio, self.ratio_before_scans)
        )
        was_confirmed = self.is_confirmed
        if is_better := other.noise_ratio < self.best.noise_ratio:
            self._accept_minimum(other)
        if is_same:
            self.is_confirmed = was_confirmed or first_stage == 0
        continuation.listener(0, FINAL_STAGE, self.best.solution.point, self.best.solution.cost)
        return is_better

    def is_exploration_over(self) -> bool:
        """A minimum that leaves a parameter undetermined can reach the noise and still miss a weak mode."""
        objective = self.continuation.objective
        if objective.evaluator.step_count > MAX_EXPLORATION_STEPS:
            return self.best.is_white or self.is_confirmed
        return self.best.is_white and is_determined(objective, self.best)

    def list_alternatives(self) -> list[Vector]:
        points, unknowns = [self.best.solution.point], self.continuation.unknowns
        for minimum in sorted(self.minima, key=lambda minimum: minimum.noise_ratio):
            distances = (compute_structural_distance(unknowns, minimum.solution.point, x) for x in points)
            is_competitive = minimum.noise_ratio < MAX_ALTERNATIVE_RATIO * self.best.noise_ratio
            if is_competitive and min(distances) > MIN_DISTINCT_FACTOR:
                points.append(minimum.solution.point)
        return points[1 : MAX_ALTERNATIVES + 1]

    def try_initial_guesses(self) -> None:
        """Try the guesses from the log, and random points around them while that is cheap.

        Two of them can agree on a minimum that a third improves on, such as one that misses a resonance.
        """
        continuation, guesses = self.continuation, list(self.continuation.generate_guesses())
        random = np.random.default_rng(continuation.options.seed)
        for guess in guesses:
            if continuation.build_exact_stage(guess) and self.run_start(guess):
                self.center = guess
            if self.is_exploration_over():
                return
        if len(guesses) > 1 and self.best.stage.scheme.kind == "exponential":
            for index in range(continuation.options.restarts):
                self.run_start(_draw_start(continuation, guesses[index % 2], random, MAX_INFORMED_FACTOR))
                if self.is_exploration_over():
                    return

    def try_restarts(self) -> None:
        continuation = self.continuation
        random = np.random.default_rng(continuation.options.seed)
        for index in range(continuation.options.restarts):
            if self.best.is_at_noise_floor or self.is_confirmed:
                return
            # A contact that never breaks away has no gradient, so every other restart only changes its limit.
            best_point = self.best.solution.point
            if (
                index % 2 == 0
                and continuation.unknowns.friction_pairs
                and continuation.build_exact_stage(best_point)
            ):
                self.run_start(best_point, 1)
            else:
                self.run_start(_draw_start(continuation, self.center, random))


def run_multistart(continuation: Continuation, point: Vector, first_stage: int = 0) -> SearchResult:
    """Run the continuation from `point`, then from guesses from the log, then from random points."""
    search = _Multistart(continuation, point, first_stage)
    objective, (point, _, cost, converged), stage = continuation.objective, *search.best[:2]
    is_cheap = objective.evaluator.step_count < MAX_CHEAP_STEPS and stage.scheme.kind == "exponential"
    if continuation.options.restarts and not (
        search.is_exploration_over() if is_cheap else search.best.is_white
    ):
        if is_cheap or not (converged and is_start_informed(objective, point, stage, cost)):
            own = copy.copy(search)
            search.try_initial_guesses()
            # Where no start reaches the noise, the user's start is evidence too, and a small gain is not.
            if (
                not search.best.is_at_noise_floor
                and own.best.noise_ratio < MIN_GUESS_GAIN * search.best.noise_ratio
                and compute_structural_distance(objective.unknowns, point, own.center) < MAX_EVIDENT_FACTOR
            ):
                own.start_count, own.is_confirmed, search = search.start_count, search.is_confirmed, own
        search.try_restarts()
    is_confirmed = search.best.is_at_noise_floor or search.is_confirmed
    return SearchResult(search.best, search.start_count, is_confirmed, search.list_alternatives())


def _scan_coordinates(continuation: Continuation, best: LocalMinimum) -> LocalMinimum:
    """Minimize again from nearby values of static friction, while that lowers the residuals."""
    is_enabled = continuation.unknowns.friction_pairs and continuation.options.restarts
    for _ in range(MAX_COORDINATE_SCANS if is_enabled else 0):
        if best.is_at_noise_floor or best.noise_ratio == np.inf:
            break
        point = scan_static_friction(continuation.objective, best.solution.point, best.stage)
        other = continuation.run_final_stage(point, best.stage)
        has_improved = other.noise_ratio * SAME_MINIMUM_RATIO < best.noise_ratio
        best = other if other.noise_ratio < best.noise_ratio else best
        if not has_improved:
            break
    return best


def _draw_start(
    continuation: Continuation, center: Vector, random: np.random.Generator, factor: float = 2.0
) -> Vector:
    """Return `center`, with each scalar changed by up to `factor`, or a third of its range."""
    unknowns = continuation.unknowns
    to_bounds = np.minimum(unknowns.upper - center, center - unknowns.lower)
    radius = np.where(unknowns.is_scalar, np.minimum(math.log(factor) * unknowns.is_scaled, to_bounds), 0)
    for _ in range(20):
        offsets = continuation.active * radius * random.uniform(-1, 1, len(radius))
        point = unknowns.project_feasible(center + offsets)
        if continuation.build_exact_stage(point):
            return point
    return center
