import functools

import numpy as np
import pytest

import jaxdrive
from jaxdrive import Inputs, Network, Run, blocks
from jaxdrive.design import suggest_test
from tests.design import rigs

FRICTION = {"tire.kinetic_friction": 0.62, "tire.static_friction": 0.81}
SENSORS = {"tire.axle.speed": "wheel", "body.hub.speed": "car"}


def car():
    parts = {
        "drive": blocks.TorqueSource(),
        "tire": blocks.Tire(
            normal_load=4000, inertia=4, kinetic_friction=0.7, static_friction=0.9, initially_gripping=True
        ),
        "body": blocks.VehicleBody(mass=700),
    }
    return Network(parts, [("drive.shaft", "tire.axle"), ("tire.hub", "body.hub")])


def drive(manoeuvre, seed):
    """A run of a car whose tire is not as the model guesses."""
    outputs = jaxdrive.simulate(
        car().replace(FRICTION), manoeuvre, {it: name for name, it in SENSORS.items()}
    )
    random = np.random.default_rng(seed)
    log = {name: outputs[name] + random.normal(0, 0.02, len(outputs.time)) for name in outputs}
    return Run(
        log=log | {"time": manoeuvre.time, "torque": manoeuvre.values["drive.torque"]}, initial="model"
    )


def fit(runs):
    return jaxdrive.fit(car(), runs, {"drive.torque": "torque"}, SENSORS, ["body.mass", *FRICTION])


@functools.cache
def gentle():
    """The tire would let go at about 1,000 N·m."""
    time = np.arange(301) / 100
    run = drive(Inputs(time, {"drive.torque": 600 * np.sin(time)}), seed=0)
    return run, fit([run])


def test_where_no_log_has_wheelspin_the_suggested_test_finds_the_friction():
    run, before = gentle()
    assert all(np.isnan(before.parameters[name].stderr) for name in FRICTION)
    limits = {"drive.torque": (-500, 1800, 5000), "tire.axle.speed": (-5, 120), "body.hub.speed": (-1, 20)}
    found = suggest_test(before, limits, trials=300)
    assert found.determined == list(FRICTION) and not found.beyond_limits and not found.impossible
    assert found.test.signals["drive.torque"].max() <= 1800 and "This test would determine" in str(found)

    after = fit([run, drive(found.test.manoeuvre, seed=1)])
    assert after.converged
    for name, truth in FRICTION.items():
        assert after.values[name] == pytest.approx(truth, rel=0.015)
        assert after.parameters[name].stderr < 0.015 * truth


def test_a_test_that_needs_more_torque_than_the_logs_had_is_described_but_not_given():
    found = suggest_test(gentle()[1], trials=150)
    assert found.test is None and sorted(found.beyond_limits) == list(FRICTION) and not found.impossible
    assert "drive.torque from" in str(found) and "widen the limits" in str(found)


def test_no_manoeuvre_tells_two_inertias_on_one_shaft_apart():
    log = rigs.flywheel_log(np.random.default_rng(0).normal(0, rigs.NOISE, 301))
    found = suggest_test(rigs.fit_flywheel(log, ["first.inertia", "second.inertia"]), trials=60)
    assert found.test is None and found.impossible == ["first.inertia", "second.inertia"]
    assert str(found).startswith("No manoeuvre can tell first.inertia and second.inertia apart")
    assert "only their sum" in str(found)


def test_a_complete_fit_needs_no_test():
    found = suggest_test(rigs.short_shuffle_fit())
    assert found.test is None and str(found) == "The logs already determine every parameter."
