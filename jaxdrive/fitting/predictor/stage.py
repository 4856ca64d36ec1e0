"""The current weights and discretization of the objective. The continuation schedule sets them."""

import copy
import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxdrive.fitting.parameters.parameterization import Vector
from jaxdrive.fitting.problem import Problem
from jaxdrive.network.stability import compute_modes
from jaxdrive.simulation import Status
from jaxdrive.simulation.checks import check_stepping
from jaxdrive.simulation.scheme import Scheme, build_scheme
from jaxdrive.simulation.step_selection import Stepping, select_stepping
from jaxdrive.simulation.time_grid import TimeGrid, count_steps

from .kernel import RuntimeArguments

MAX_STEPS_PER_SAMPLE, MAX_SMALL_STEP_COUNT = 1000, 10**7  # A fit may exceed one of them, but not both.
STEP_REFINEMENT = 3  # A breakaway or an impact is resolved to a step, which would bias whatever it excites.
COARSENING = 2.5
COARSE_ANGLE = 0.8  # In radians per step.


@dataclass(frozen=True)
class Stage:
    """How the runs are stepped and observed, and how their residuals are weighted.

    Attributes:
        gains: The observer gain of each observed sensor, per sample.
        gain_period: The sample period for which `gains` are meant. Segments with another period then get
            the same correction rate. By default all segments have the same gains.
        breakaway_width: The width of the transition from static to kinetic friction.
        jacobian_width: A larger breakaway width at which to take the Jacobian. With a narrow one, a
            breakaway lasts one or two steps, and the exact Jacobian is valid only very near the point.
        step: The longest solver step, before `refinement` divides it.
        scales: The divisor of the residuals, by run and sensor.
        huber_threshold: The scaled residual beyond which the loss is linear.
        active: The unknowns that are optimized.
        smoothing: The weight of each table's second differences, by name and axis.
        whitening: The filter taps from each source sensor's residuals to each target's innovations. They
            complete the observer, so they do not apply in open loop.
    """

    gains: Float[np.ndarray, " correcting"]
    breakaway_width: float
    scheme: Scheme
    step: float
    scales: Float[np.ndarray, "runs sensors"]
    active: Bool[np.ndarray, " unknowns"]
    huber_threshold: float = math.inf
    refinement: int = 1
    jacobian_width: float | None = None
    smoothing: dict[tuple[str, int], float] = field(default_factory=dict)
    gain_period: float | None = None
    whitening: Float[np.ndarray, "targets sources lags"] = field(default_factory=lambda: np.zeros((0, 0, 0)))

    @property
    def is_whitened(self) -> bool:
        return bool(self.whitening.size and self.gains.any())

    def convert_gains(self, period: float, gains: Any = None) -> Any:
        """Return `gains`, by default the stage's own, for samples `period` apart. They may be traced."""
        gains = self.gains if gains is None else gains
        return gains if self.gain_period is None else 1 - (1 - gains) ** (period / self.gain_period)

    def build_runtime_arguments(
        self, problem: Problem, period: float, gains: Any = None, width: Any = None
    ) -> RuntimeArguments:
        """Return the kernel's arguments for segments of this `period`. `gains` and `width` may be traced."""
        step = period / (self.refinement * count_steps(period, self.step))
        settings = copy.copy(problem.settings)
        object.__setattr__(
            settings, "breakaway_width", np.asarray(self.breakaway_width) if width is None else width
        )
        return RuntimeArguments(self.convert_gains(period, gains), step, settings)


def _build_grid(problem: Problem) -> TimeGrid:
    duration = max(segment.period * segment.length for segment in problem.dataset.segments)
    return TimeGrid.from_interval(min(segment.period for segment in problem.dataset.segments), duration)


def check_step_count(problem: Problem, scheme: Scheme, step: float) -> str | None:
    """Return why a search at `step` would take too long, if it would. It simulates the runs many times."""
    segments = problem.dataset.segments
    row_count = sum(segment.length for segment in segments)
    step_count = sum(segment.length * segment.period for segment in segments) / step
    limit = max(MAX_SMALL_STEP_COUNT, MAX_STEPS_PER_SAMPLE * row_count)
    if scheme.kind == "exponential" or step_count <= limit:
        return None
    return (
        f"The runs need {step_count:.3g} steps of {step:.3g} s, and the limit is {limit:.3g}. "
        "Lengthen `step`, give the runs a `window`, or check the stiffnesses, inertias and time constants."
    )


def check_steppings(problem: Problem, point: Vector) -> list[tuple[Scheme, Stepping, Status]]:
    """Return how `simulate` would step each run's model at `point`, and whether it would refuse to."""
    return _check_steppings(problem, point[: problem.unknowns.count].tobytes())


@functools.lru_cache(2)  # The search and the checks before and after it ask for the same points.
def _check_steppings(problem: Problem, parameters: bytes) -> list[tuple[Scheme, Stepping, Status]]:
    point = problem.unknowns.start.copy()
    point[: problem.unknowns.count] = np.frombuffer(parameters)
    settings, grid, results = problem.settings, _build_grid(problem), []
    for model in problem.build_models(point):
        scheme = build_scheme(model, settings)
        stepping = select_stepping(model, settings, scheme, grid)
        results.append(
            (scheme, stepping, Status.from_checks(check_stepping(model, settings, stepping, grid)))
        )
    return results


def exact_stage(problem: Problem, point: Vector) -> Stage:
    """Return an open-loop stage, stepped as `simulate` would at `point`, and weighted by the noise."""
    schemes, steppings, _ = zip(*check_steppings(problem, point), strict=True)
    # Runs share one scheme, so a shaft is implicit only if it is in all of them.
    implicit_shafts = {
        name: all(x.implicit_shafts.get(name, 0) for x in steppings) for name in schemes[0].implicit_shafts
    }
    scheme = schemes[0].fix_choices(all(stepping.is_heun for stepping in steppings), implicit_shafts)
    step = min(float(stepping.step) for stepping in steppings)
    if any(sum(stepping.implicit_shafts.values()) > len(scheme.implicit_shafts) for stepping in steppings):
        models, grid = problem.build_models(point), _build_grid(problem)
        step = min(float(select_stepping(model, problem.settings, scheme, grid).step) for model in models)
    gains, everything = np.zeros(len(problem.config.observed_sensors)), np.ones(problem.unknowns.size, bool)
    return Stage(
        gains, float(problem.settings.breakaway_width), scheme, step, problem.dataset.noise, everything
    )


def refine_at_impacts(problem: Problem, stage: Stage) -> Stage:
    """Return `stage` with shorter steps if the model has impacts, unless the user has set the step."""
    has_impacts = any(block.has_impacts for block in problem.model.blocks.values())
    return (
        replace(stage, refinement=STEP_REFINEMENT) if has_impacts and problem.settings.step is None else stage
    )


def select_coarse_step(problem: Problem, point: Vector, exact: Stage) -> float:
    """Return a step that is accurate enough while the observer corrects the state and limits slow growth."""
    if problem.settings.step or problem.settings.slip_time is not None or exact.scheme.implicit_shafts:
        return exact.step
    rates = [
        np.maximum(np.sqrt(modes.frequency_squared) / COARSE_ANGLE, modes.decay).max(initial=1e-9)
        for model in problem.build_models(point)
        for modes in (
            compute_modes(np, model.kinematics(memory)) for memory in model.list_configuration_memories()
        )
    ]
    return min(COARSENING * exact.step, 1 / max(rates))
