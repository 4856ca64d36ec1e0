"""A rotor that sticks and breaks away, whose logs come from a fine explicit Euler loop."""

import functools

import numpy as np
import pytest

from jaxdrive import blocks
from jaxdrive.blocks.fields import Scalar, parameter
from jaxdrive.fitting.parameters.friction_pairs import list_friction_pairs
from tests.fitting import rotor

KINETIC = 1.5
CONTACTS = {
    "bearing": (lambda kinetic, static: blocks.BearingFriction(kinetic, static=static), "coulomb", "static"),
    "brake": (blocks.Brake, "kinetic_capacity", "static_capacity"),
}


@functools.cache
def simulate_log(static_ratio):
    time, substep_count = np.arange(2000) * 0.01, 50
    torque = (3 + 0.12 * time) * np.sin(1.1 * time) ** 3
    step, speed, speeds = 0.01 / substep_count, 0.0, []
    for applied in np.interp(np.arange(len(time) * substep_count) * step, time, torque).tolist():
        speeds.append(speed)
        if speed or abs(applied) > static_ratio * KINETIC:
            friction = KINETIC * (1 if (speed or applied) > 0 else -1)
            following = speed + step * (applied - friction - rotor.DAMPING * speed) / rotor.INERTIA
            speed = 0.0 if following * speed < 0 else following
    noise = np.random.default_rng(0).normal(0, rotor.NOISE, len(time))
    return {"time": time, "torque": torque, "speed": np.array(speeds[::substep_count]) + noise}


def fit_contact(kind, static_ratio, start_ratio):
    build_block, *fields = CONTACTS[kind]
    names = [f"contact.{field}" for field in fields]
    model = rotor.model(contact=build_block(1.2, 1.2 * start_ratio))
    result = rotor.fitted(simulate_log(static_ratio), [*rotor.FREE, *names], model=model)
    return result, *(result.values[name] for name in names)


@pytest.mark.parametrize("kind", CONTACTS)
def test_equal_static_and_kinetic_friction(kind):
    result, kinetic, static = fit_contact(kind, 1.0, 1.3)
    assert result.verdict == "good"
    assert kinetic == pytest.approx(KINETIC, rel=0.01)
    assert static == pytest.approx(KINETIC, rel=0.08)


@pytest.mark.parametrize("start_ratio", [None, 1.0, 1.3, 2.5])
@pytest.mark.parametrize("static_ratio", [1.0, 1.2, 1.5, 2.0, 2.5])
def test_static_ratio_is_found(static_ratio, start_ratio):
    result, kinetic, static = fit_contact("brake", static_ratio, start_ratio or static_ratio)
    assert result.converged and result.sensors["rotor.shaft.speed"]["ratio"] < 1.1
    assert kinetic == pytest.approx(KINETIC, rel=0.01)
    assert static == pytest.approx(static_ratio * KINETIC, rel=0.08 if static_ratio == 1 else 0.02)


def test_free_kinetic_friction_stays_below_a_fixed_static_one():
    model = rotor.model(contact=blocks.BearingFriction(1.0, static=1.4))
    result = rotor.fitted(simulate_log(1.0), [*rotor.FREE, "contact.coulomb"], model=model)
    assert result.values["contact.coulomb"] == pytest.approx(1.4, rel=1e-5)
    (finding,) = [finding for finding in result.findings if finding.kind == "bound"]
    assert finding.severity == "warning" and "Widen" not in finding.message


def test_pairs_come_from_metadata_or_from_the_documented_names():
    class Seal(blocks.TorqueSource):
        static_drag: Scalar = parameter("N*m", default=2.0)
        kinetic_drag: Scalar = parameter("N*m", default=1.0)
        breakaway: Scalar = parameter("N*m", default=2.0, kinetic="running")
        running: Scalar = parameter("N*m", default=1.0)
        static_pressure: Scalar = parameter("Pa", default=1.0)

    expected = [("seal.static_drag", "seal.kinetic_drag"), ("seal.breakaway", "seal.running")]
    assert list_friction_pairs(rotor.model(seal=Seal())) == expected
