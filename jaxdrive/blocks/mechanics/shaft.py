"""Flexible shafts: linear, with twist-dependent coefficients, and with play."""

import abc
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import ClassVar

import jax.numpy as jnp

from jaxdrive.blocks.base import AbstractBlock, Rule
from jaxdrive.blocks.candidates import CandidateTerm, list_shaft_terms
from jaxdrive.blocks.fields import NON_NEGATIVE, POSITIVE, Scalar, option, output, parameter
from jaxdrive.blocks.saturation import clip
from jaxdrive.blocks.terms import ROTATION, Dynamics, Now, Power, Spring, Start, Structure

MAXIMUM_BREAKPOINTS = 64


class AbstractShaft(AbstractBlock):
    """A massless spring and damper. Its twist θ is the input's lead over the output."""

    stiffness: Scalar
    damping: Scalar
    initial_twist: Scalar

    ports: ClassVar = {"input": ROTATION, "output": ROTATION}
    states: ClassVar = {"twist": "rad"}

    @abc.abstractmethod
    def elastic_torque(self, twist: Scalar) -> Scalar: ...

    @abc.abstractmethod
    def damping_torque(self, twist: Scalar, rate: Scalar) -> Scalar: ...

    def structure(self, memory: Mapping[str, Scalar]) -> Structure:
        largest = (value.max() if value.ndim else value for value in (self.stiffness, self.damping))
        return Structure(springs=(Spring({"input": 1, "output": -1}, *largest),))

    def start(self) -> Start:
        return Start(states={"twist": self.initial_twist})

    @output("rad/s")
    def twist_rate(self, now: Now) -> Scalar:
        return now.speed("input") - now.speed("output")

    @output("N*m")
    def torque(self, now: Now) -> Scalar:
        twist = now.state("twist")
        return self.elastic_torque(twist) + self.damping_torque(twist, self.twist_rate(now))

    def dynamics(self, now: Now) -> Dynamics:
        torque = self.torque(now)
        return Dynamics(torques={"input": -torque, "output": torque}, rates={"twist": self.twist_rate(now)})

    def power(self, now: Now) -> Power:
        twist, rate = now.state("twist"), self.twist_rate(now)
        return Power(
            losses={"damping": -self.damping_torque(twist, rate) * rate},
            stored={"spring": self.elastic_torque(twist) * rate},
        )


class Shaft(AbstractShaft):
    """A linear shaft: T = k·θ + c·θ̇."""

    stiffness: Scalar = parameter("N*m/rad", POSITIVE)
    damping: Scalar = parameter("N*m*s/rad", NON_NEGATIVE, 0.0)
    initial_twist: Scalar = parameter("rad", default=0.0)

    is_linear: ClassVar = True

    def elastic_torque(self, twist: Scalar) -> Scalar:
        return self.stiffness * twist

    def damping_torque(self, twist: Scalar, rate: Scalar) -> Scalar:
        return self.damping * rate

    def list_candidate_terms(self) -> list[CandidateTerm]:
        # A subclass may have another law, which the replacement would drop.
        return [
            *super().list_candidate_terms(),
            *(list_shaft_terms("Backlash") if type(self) is Shaft else ()),
        ]


class NonlinearShaft(AbstractShaft):
    """A shaft whose coefficients depend on its twist: T = ∫₀^θ k(x) dx + c(θ)·θ̇.

    `stiffness` (the slope of the torque) and `damping` hold a value for each of `twist_breakpoints`, or one
    for all. They are linear in between and constant beyond. A `symmetric` shaft reads them at |θ|.
    """

    stiffness: Scalar = parameter("N*m/rad", NON_NEGATIVE, ranks=(0, 1), axes=("twist_breakpoints",))
    damping: Scalar = parameter("N*m*s/rad", NON_NEGATIVE, 0.0, ranks=(0, 1), axes=("twist_breakpoints",))
    initial_twist: Scalar = parameter("rad", default=0.0)
    _: KW_ONLY
    twist_breakpoints: Scalar = parameter("rad", ranks=(1,))
    symmetric: bool = option(True, False)

    def rules(self) -> Iterable[Rule]:
        twists = self.twist_breakpoints
        yield 2 <= twists.size <= MAXIMUM_BREAKPOINTS, f"give 2 to {MAXIMUM_BREAKPOINTS} twist_breakpoints"
        yield (twists[1:] > twists[:-1]).all(), "twist_breakpoints must increase"
        for name in ("stiffness", "damping"):
            fits = getattr(self, name).shape in ((), twists.shape)
            yield fits, f"{name} needs one value, or one for each of twist_breakpoints"
        if self.symmetric:
            yield twists[0] >= 0, "negative twist_breakpoints need symmetric=False"

    def _side(self, twist: Scalar) -> Scalar:
        return jnp.where(twist < 0, -1.0, 1.0) if self.symmetric else 1

    def _segments(self, values: Scalar, twist: Scalar) -> Iterable[tuple[Scalar, Scalar, Scalar]]:
        """For each segment: its slope, the twist past its start, and the part of that inside it."""
        twists = self.twist_breakpoints
        for i in range(values.size - 1):
            width, past = twists[i + 1] - twists[i], twist - twists[i]
            yield (values[i + 1] - values[i]) / width, past, clip(past, 0, width)

    def elastic_torque(self, twist: Scalar) -> Scalar:
        def integral(twist: Scalar) -> Scalar:
            segments = self._segments(self.stiffness, twist)
            growth = sum(slope * inside * (past - inside / 2) for slope, past, inside in segments)
            return self.stiffness.ravel()[0] * twist + growth

        side = self._side(twist)
        return side * (integral(side * twist) - integral(0))

    def damping_torque(self, twist: Scalar, rate: Scalar) -> Scalar:
        segments = self._segments(self.damping, self._side(twist) * twist)
        return (self.damping.ravel()[0] + sum(slope * inside for slope, _, inside in segments)) * rate


class Backlash(AbstractShaft):
    """A shaft that carries nothing within its `play`, the whole gap from flank to flank.

    Beyond it, E = k·(θ ∓ play/2) and T = E + clip(c·θ̇, −β·|E|, β·|E|), so the torque does not jump when
    the flanks meet. With the default `damping_limit` β = 1 T keeps the sign of E; a large β gives a
    linear damper.
    """

    stiffness: Scalar = parameter("N*m/rad", POSITIVE)
    damping: Scalar = parameter("N*m*s/rad", NON_NEGATIVE, 0.0)
    initial_twist: Scalar = parameter("rad", default=0.0)
    _: KW_ONLY
    play: Scalar = parameter("rad", NON_NEGATIVE)
    damping_limit: Scalar = parameter("1", POSITIVE, 1.0)

    @property
    def has_impacts(self) -> bool:
        return True

    def elastic_torque(self, twist: Scalar) -> Scalar:
        return self.stiffness * _subtract_play(twist, self.play)

    def damping_torque(self, twist: Scalar, rate: Scalar) -> Scalar:
        limit = self.damping_limit * abs(self.elastic_torque(twist))
        return clip(self.damping * rate, -limit, limit)

    def list_candidate_terms(self) -> list[CandidateTerm]:
        terms = list_shaft_terms("Backlash") if type(self) is Backlash else []
        return [*super().list_candidate_terms(), *(term for term in terms if term.name != "backlash")]

    @output("1")
    def flank(self, now: Now) -> Scalar:
        """1 while the input pushes the output forward, −1 on the other flank, and 0 within the play."""
        return jnp.sign(self.elastic_torque(now.state("twist")))


class CubicShaft(AbstractShaft):
    """A hardening or softening shaft: T = k·x + k₂·x·|x| + k₃·x³ + (c + c₂·x²)·θ̇.

    x is the twist θ or, with a `play`, the twist beyond it. The damping torque is then limited as in
    `Backlash`. The step is selected from k and c alone.
    """

    stiffness: Scalar = parameter("N*m/rad", POSITIVE)
    damping: Scalar = parameter("N*m*s/rad", NON_NEGATIVE, 0.0)
    initial_twist: Scalar = parameter("rad", default=0.0)
    _: KW_ONLY
    quadratic_stiffness: Scalar = parameter("N*m/rad^2", default=0.0)
    cubic_stiffness: Scalar = parameter("N*m/rad^3", default=0.0)
    quadratic_damping: Scalar = parameter("N*m*s/rad^3", default=0.0)
    play: Scalar = parameter("rad", NON_NEGATIVE, None)
    damping_limit: Scalar = parameter("1", POSITIVE, 1.0)

    @property
    def has_impacts(self) -> bool:
        return self.play is not None

    def elastic_torque(self, twist: Scalar) -> Scalar:
        deflection = _subtract_play(twist, self.play)
        hardening = self.quadratic_stiffness * abs(deflection) + self.cubic_stiffness * deflection**2
        return (self.stiffness + hardening) * deflection

    def damping_torque(self, twist: Scalar, rate: Scalar) -> Scalar:
        torque = (self.damping + self.quadratic_damping * _subtract_play(twist, self.play) ** 2) * rate
        if self.play is None:
            return torque
        limit = self.damping_limit * abs(self.elastic_torque(twist))
        return clip(torque, -limit, limit)

    def list_candidate_terms(self) -> list[CandidateTerm]:
        terms = list_shaft_terms("CubicShaft") if type(self) is CubicShaft else []
        new_terms = [term for term in terms if term.name != "backlash" or self.play is None]
        return [*super().list_candidate_terms(), *new_terms]


def _subtract_play(twist: Scalar, play: Scalar | None) -> Scalar:
    return twist if play is None else twist - clip(twist, -play / 2, play / 2)
