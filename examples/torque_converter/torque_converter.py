"""A hydrodynamic torque converter."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import jax.numpy as jnp

from jaxdrive.blocks import (
    EFFICIENCY,
    POSITIVE,
    ROTATION,
    AbstractBlock,
    Dynamics,
    Now,
    Power,
    Scalar,
    Spring,
    Structure,
    output,
    parameter,
)


class TorqueConverter(AbstractBlock):
    """The impeller takes T = capacity·(ωᵢ·|ωᵢ| − ωₜ·|ωₜ|), and the turbine gives μ·T.

    The torque ratio μ falls linearly with the speed ratio, from `stall_ratio` to 1 at the `coupling_point`.
    """

    capacity: Scalar = parameter("N*m*s^2/rad^2", POSITIVE, 0.003)
    stall_ratio: Scalar = parameter("1", POSITIVE, 2.0)
    coupling_point: Scalar = parameter("1", EFFICIENCY, 0.85)
    maximum_speed: Scalar = parameter("rad/s", POSITIVE, 700.0)

    ports: ClassVar = {"impeller": ROTATION, "turbine": ROTATION}

    def rules(self) -> Iterable[tuple[Scalar, str]]:
        ratio = self.stall_ratio
        yield ratio >= 1, "stall_ratio must be at least 1"
        passive = (ratio <= 2) | (ratio**2 * self.coupling_point <= 4 * (ratio - 1))
        yield passive, "the efficiency would pass 1; lower stall_ratio or coupling_point"

    def structure(self, memory: Mapping[str, Scalar]) -> Structure:
        steepest = 2 * self.stall_ratio * self.capacity * self.maximum_speed
        return Structure(springs=(Spring({"impeller": 1, "turbine": -1}, damping=steepest),))

    @output("1")
    def speed_ratio(self, now: Now) -> Scalar:
        return abs(now.speed("turbine")) / (abs(now.speed("impeller")) + 1e-9)

    def dynamics(self, now: Now) -> Dynamics:
        impeller, turbine = now.speed("impeller"), now.speed("turbine")
        taken = self.capacity * (impeller * abs(impeller) - turbine * abs(turbine))
        multiplying = jnp.maximum(1 - self.speed_ratio(now) / self.coupling_point, 0)
        given = (1 + (self.stall_ratio - 1) * multiplying) * taken
        return Dynamics(torques={"impeller": -taken, "turbine": given})

    def power(self, now: Now) -> Power:
        torques = self.dynamics(now).torques
        return Power(losses={"fluid": sum(torques[port] * now.speed(port) for port in self.ports)})
