from typing import ClassVar

import jax
import numpy as np
import pytest

from jaxdrive import InputError, Inputs, Network, Settings, blocks, energy_account
from tests import launch_car

TIME = np.linspace(0, 2, 21)


def clutched():
    parts = {
        "a": blocks.Inertia(2.0, initial_speed=30.0),
        "clutch": blocks.Clutch(20.0),
        "b": blocks.Inertia(1.0, initial_speed=0.0),
    }
    return Network(parts, [("a.shaft", "clutch.input"), ("clutch.output", "b.shaft")])


def test_a_clutch_loses_the_energy_of_an_inelastic_collision_whatever_the_precision():
    with jax.enable_x64(False):
        account = energy_account(clutched(), Inputs(TIME))
    assert account.history["clutch.loss.friction"].dtype == np.float64
    assert account.losses["clutch.loss.friction"] == pytest.approx(-0.5 * (2 / 3) * 30**2, rel=1e-5)
    assert account.stored["b.stored.kinetic"] == pytest.approx(0.5 * 20**2)
    assert account.relative_imbalance < 1e-5
    assert "clutch.loss.friction" in str(account)


def test_a_loss_has_a_gradient():
    def lost(speed):
        model = clutched().replace({"a.initial_speed": speed})
        return energy_account(model, Inputs(TIME)).losses["clutch.loss.friction"]

    assert jax.jacfwd(lost)(30.0) == pytest.approx(-(2 / 3) * 30, rel=1e-3)


def test_the_launch_car_closes_and_nothing_gains():
    account = energy_account(launch_car.car(), launch_car.log(1)[0])
    assert account.relative_imbalance < 1e-4
    assert account.supplied["engine.supplied.source"] > 1e4
    assert max(account.losses.values()) <= 1e-6


def test_a_shift_to_a_larger_inertia_loses_what_momentum_demands():
    gearbox = blocks.AutomatedManualTransmission(
        control="external",
        gears=(0, 1, 2),
        ratios=(1, 3, 2),
        output_inertia=(0.1, 0.1, 0.5),
        output_damping=0.0,
        efficiency=1.0,
        initial_gear=1,
        synchroniser_initially_locked=True,
    )
    parts = {"gearbox": gearbox, "load": blocks.Inertia(0.9, initial_speed=50.0)}
    model = Network(parts, [["gearbox.input"], ("gearbox.output", "load.shaft")])
    account = energy_account(model, Inputs(TIME, {"gearbox.gear": 2.0, "gearbox.clutch_command": 0.0}))
    assert account.losses["network.loss.shifts"] == pytest.approx(50**2 / 2 * (1 / 1.4 - 1))
    assert account.relative_imbalance < 1e-9


def test_a_wrong_power_formula_shows_as_imbalance():
    class HalfDeclared(blocks.AbstractBlock):
        ports: ClassVar = {"shaft": blocks.ROTATION}

        def dynamics(self, now):
            return blocks.Dynamics(torques={"shaft": -now.speed("shaft")})

        def power(self, now):
            return blocks.Power(losses={"drag": -(now.speed("shaft") ** 2) / 2})

    parts = {"rotor": blocks.Inertia(1.0, initial_speed=10.0), "drag": HalfDeclared()}
    account = energy_account(Network(parts, [("rotor.shaft", "drag.shaft")]), Inputs(TIME))
    assert account.imbalance == pytest.approx(50 * (1 - np.exp(-4)) / 2)


def test_a_failed_run_raises():
    parts = {"rotor": blocks.Inertia(1.0), "shaft": blocks.Shaft(1e6, initial_twist=0.1)}
    model = Network(parts, [("rotor.shaft", "shaft.input"), ("shaft.output", "ground")])
    with pytest.raises(InputError, match="unstable"):
        energy_account(model, Inputs(TIME), Settings(step=0.1))
