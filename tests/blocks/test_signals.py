"""Sensors, ramps and the driver."""

import numpy as np
import pytest

from jaxdrive import Inputs, Network, Settings, SimulationError, blocks, simulate

TIME = np.linspace(0, 2, 401)


def alone(block, output, values=None):
    return simulate(Network({"part": block}, []), Inputs(TIME, values), f"part.{output}")[f"part.{output}"]


def lagged_ramp(time, lag):
    time = np.maximum(time, 0)
    return time if lag is None else time - lag * (1 - np.exp(-time / lag))


@pytest.mark.parametrize(("lag", "delay"), [(None, None), (0.08, None), (None, 0.0731), (0.08, 0.1)])
def test_sensor_starts_settled_then_lags_and_delays(lag, delay):
    reading = alone(blocks.Sensor(2, -1, lag, delay), "reading", {"part.input": 5 + 3 * TIME})
    np.testing.assert_allclose(reading, -1 + 2 * (5 + 3 * lagged_ramp(TIME - (delay or 0), lag)), atol=3e-4)


def test_a_short_delay_keeps_a_fast_signal():
    time = np.linspace(0, 0.05, 501)
    inputs = Inputs(time, {"part.input": np.sin(500 * time)})
    reading = simulate(Network({"part": blocks.Sensor(delay=1.5e-4)}, []), inputs, "part.reading")[
        "part.reading"
    ]
    np.testing.assert_allclose(reading, np.sin(500 * np.maximum(time - 1.5e-4, 0)), atol=4e-4)


def test_sensor_on_a_wire_delays_a_speed():
    parts = {
        "rotor": blocks.Inertia(1, initial_speed=7),
        "drive": blocks.TorqueSource(4),
        "sensor": blocks.Sensor(delay=0.3, unit="rad/s"),
    }
    model = Network(parts, [("rotor.shaft", "drive.shaft")], {"sensor.input": "rotor.shaft.speed"})
    assert model.outputs["sensor.reading"] == "rad/s"
    reading = simulate(model, Inputs(TIME), "sensor.reading")["sensor.reading"]
    np.testing.assert_allclose(reading, 7 + 4 * np.maximum(TIME - 0.3, 0), atol=1e-9)


def test_a_ramp_ends_at_its_target_or_when_the_next_begins():
    ramps = blocks.Ramps([0.2, 0.8, 1.2], [3, -5, 0], [10, 5, 4], initial_value=1)
    expected = np.interp(TIME, [0.2, 0.4, 0.8, 1.2, 1.45], [1, 3, 3, 1, 0])
    np.testing.assert_allclose(alone(ramps, "value"), expected, atol=1e-12)


def test_clutch_pedal_opens_and_bites():
    pedal = blocks.ClutchPedal([0.1, 1.0], [0.4, 1.3], closing_rates=[4, 2])
    expected = np.interp(TIME, [0.1, 0.2, 0.4, 0.65, 1, 1.1, 1.3, 1.8], [1, 0, 0, 1, 1, 0, 0, 1])
    np.testing.assert_allclose(alone(pedal, "value"), expected, atol=1e-12)


def test_driver_learns_a_steady_load_and_holds_the_brake_at_rest():
    parts = {
        "driver": blocks.Driver(),
        "pedal": blocks.Sensor(gain=3000),
        "push": blocks.ForceSource(),
        "brake": blocks.LinearBrake(15000),
        "body": blocks.VehicleBody(grade=0.05),
    }
    wires = {
        "driver.speed": "body.hub.speed",
        "pedal.input": "driver.throttle",
        "push.force": "pedal.reading",
        "brake.command": "driver.brake",
    }
    model = Network(parts, [("push.flange", "brake.flange", "body.hub")], wires)
    time = 30 * TIME
    inputs = Inputs(time, {"driver.target_speed": np.interp(time, [3, 15, 42, 51], [0, 10, 10, 0])})
    result = simulate(model, inputs, ["driver.speed_error", "brake.locked"], Settings(step=5e-3))
    error = abs(result["driver.speed_error"])
    assert error.max() < 0.4
    assert error[(time > 38) & (time < 42)].max() < 1e-4
    assert result["brake.locked"][(time < 2.9) | (time > 52)].all()


def test_driver_refuses_to_reverse():
    with pytest.raises(SimulationError, match="only drives forward"):
        alone(blocks.Driver(speed=0), "brake", {"part.target_speed": -TIME})
