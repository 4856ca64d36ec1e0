"""The engine and the electric motor against closed forms."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from jaxdrive import Inputs, Network, blocks, simulate

TIME = np.linspace(0, 1, 101)
SPEEDS, OPENINGS = [100, 300, 600], [0, 0.4, 1]
TORQUES = np.array([[-10, -20, -40], [80, 70, 30], [150, 200, 170]])
MAP = {"torque_map": TORQUES, "throttle_breakpoints": OPENINGS, "speed_breakpoints": SPEEDS}


def on_dynamometer(machine, values, names):
    model = Network({"part": machine, "bench": blocks.SpeedSource()}, [("part.shaft", "bench.shaft")])
    result = simulate(model, Inputs(TIME, values, held=[name for name in values if "part." in name]), names)
    return [np.asarray(result[name]) for name in names]


def test_engine_reads_its_map_after_the_lag_and_burns_fuel_on_a_willans_line():
    speed, engine = 150 + 400 * TIME, blocks.MappedEngine(**MAP, lag=0.1, torque_scale=1.1)
    values = {"bench.speed": speed, "part.throttle": np.where(TIME < 0.195, 0.1, 0.9)}
    torque, rate, fuel = on_dynamometer(engine, values, ["part.torque", "part.fuel_rate", "part.fuel"])
    opening = 0.9 - 0.8 * np.exp(-np.maximum(TIME - 0.2, 0) / 0.1)
    expected = 1.1 * RegularGridInterpolator((OPENINGS, SPEEDS), TORQUES)(np.c_[opening, speed])
    np.testing.assert_allclose(torque, expected, atol=1e-3)
    indicated = (expected - 1.1 * np.interp(speed, SPEEDS, TORQUES[0])) * speed
    np.testing.assert_allclose(rate, indicated / (0.36 * 43e6), rtol=1e-4)
    assert fuel[-1] == pytest.approx(np.trapezoid(rate, TIME), rel=1e-3)


def test_engine_reads_a_fuel_map():
    flows = np.array([[0, 0, 0], [1, 2, 5], [2, 5, 9]]) * 1e-3
    engine = blocks.MappedEngine(**MAP, fuel_map=flows, torque_breakpoints=[-40, 80, 200])
    speed = 150 + 400 * TIME
    values = {"bench.speed": speed, "part.throttle": TIME}
    torque, rate = on_dynamometer(engine, values, ["part.torque", "part.fuel_rate"])
    np.testing.assert_allclose(
        rate, RegularGridInterpolator(([-40, 80, 200], SPEEDS), flows)(np.c_[torque, speed])
    )


def test_free_engine_idles_and_meets_its_rev_limiter():
    model = Network({"engine": blocks.MappedEngine(initial_speed=200)}, [("engine.shaft",)])
    for throttle, lowest, highest in ((0, 80, 88), (1, 650, 700)):
        result = simulate(model, Inputs(5 * TIME, {"engine.throttle": throttle}), "engine.shaft.speed")
        assert lowest < result["engine.shaft.speed"][-1] < highest


def test_motor_keeps_within_its_envelope_and_always_loses():
    speed, motor = 1400 * TIME, blocks.ElectricMotor(copper_loss=0.02)
    envelope = np.minimum(250, 125e3 / np.maximum(speed, 1))
    for request, torque, factor in (
        (400, envelope * np.clip((1300 - speed) / 50, 0, 1), 1 / 0.92),
        (-400, -envelope, 0.92),
    ):
        values = {"bench.speed": speed, "part.torque_request": request}
        found, power = on_dynamometer(motor, values, ["part.torque", "part.electrical_power"])
        np.testing.assert_allclose(found, torque, atol=1e-6)
        np.testing.assert_allclose(power, factor * torque * speed + 0.02 * torque**2, atol=1e-3)


def test_motor_lags_and_reads_an_efficiency_table():
    table = {
        "efficiency": [[0.7, 0.8], [0.8, 0.9]],
        "torque_breakpoints": [0, 200],
        "speed_breakpoints": [0, 400],
    }
    values = {"bench.speed": -200, "part.torque_request": np.where(TIME < 0.095, 0, -100)}
    names = ["part.torque", "part.electrical_power"]
    torque, power = on_dynamometer(blocks.ElectricMotor(lag=0.05, **table), values, names)
    np.testing.assert_allclose(torque, -100 * (1 - np.exp(-np.maximum(TIME - 0.1, 0) / 0.05)), atol=1e-2)
    assert power[-1] == pytest.approx(100 * 200 / 0.8)


def test_a_negative_pedal_stops_the_motor_without_reversing_it():
    motor = blocks.ElectricMotor(inertia=1, control="pedal", pedal=-0.5, initial_speed=200)
    result = simulate(Network({"motor": motor}, [("motor.shaft",)]), Inputs(8 * TIME))
    assert 0 < result["motor.shaft.speed"][-1] < 1e-3
    assert result["motor.energy"][-1] == pytest.approx(-0.92 * 200**2 / 2, rel=1e-4)
