import numpy as np
import pytest
from scipy.signal import lsim

from jaxdrive import FitOptions, Input, InputError, Run, fit, read_log, vehicles
from jaxdrive.fitting.data.time_grid import remove_timestamp_jitter, resample_input
from jaxdrive.logs import Channel, Log
from tests.fitting import rotor

TRUTH = {"motor.inertia": 0.05, "load.inertia": 0.2, "shaft.stiffness": 60.0, "shaft.damping": 0.02}


def build_two_rate_log(torque_period, speed_period, is_smooth=False, held=False):
    """Return a two-mass bench's log from SciPy, with periods in milliseconds."""
    random, fine = np.random.default_rng(0), np.arange(4001) * 1e-3
    torque_time = fine[::torque_period]
    torque = random.normal(0, 2, len(torque_time))
    if is_smooth:
        torque = np.interp(torque_time, torque_time[::8], torque[::8])
    shaft = np.array([60, 0.02, -0.02])
    system = [[0, 1, -1], -shaft / 0.05, shaft / 0.2], [[0], [1 / 0.05], [0]], [[0, 1, 0]], [[0]]
    applied = np.repeat(torque, torque_period)[:4001] if held else np.interp(fine, torque_time, torque)
    speed = lsim(system, applied, fine, interp=not held)[1][::speed_period]
    speed = speed + random.normal(0, 0.002, len(speed))
    return Log(
        [
            Channel("torque", torque_time, torque, "N*m"),
            Channel("speed", fine[::speed_period], speed, "rad/s"),
        ]
    )


@pytest.mark.parametrize(
    ("log_options", "starts"),
    [
        ((10, 7), (0.06, 0.18, 55, 0.03)),
        ((10, 7), (0.1, 0.1, 180, 0.05)),
        ((10, 7, True), (0.1, 0.1, 180, 0.05)),
        ((10, 7, False, True), (0.06, 0.18, 55, 0.03)),
        ((10, 3), (0.06, 0.18, 55, 0.03)),
        ((7, 10), (0.06, 0.18, 55, 0.03)),
    ],
)
def test_input_and_sensor_at_different_rates(log_options, starts):
    model = vehicles.two_inertias().replace({"motor.damping": 0, "load.damping": 0})
    log, free = build_two_rate_log(*log_options), dict(zip(TRUTH, starts, strict=True))
    inputs = {"drive.torque": Input(channel="torque", held=log_options[3:] == (True,))}
    result = fit(model, log, inputs, {"motor.shaft.speed": "speed"}, free)
    assert result.converged
    for name, estimate in result.parameters.items():
        assert abs(estimate.value - TRUTH[name]) < 4 * estimate.stderr, name
    assert result.values["motor.inertia"] == pytest.approx(0.05, rel=3e-4)


@pytest.mark.parametrize("held", [False, True])
def test_resampled_torque_keeps_its_impulse(held):
    random = np.random.default_rng(0)
    time = np.cumsum(random.uniform(0.005, 0.015, 300))
    values = np.pad(random.normal(0, 1, 280), 10)
    grid = np.arange(time[1], time[-2], 0.007)
    resampled = resample_input(Channel("torque", time, values), grid, held, "N*m")
    expected = values[:-1] @ np.diff(time) if held else np.trapezoid(values, time)
    assert resampled.sum() * 0.007 == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("is_sampled_uniformly", [True, False])
def test_only_timestamp_jitter_is_removed(is_sampled_uniformly):
    uniform = np.arange(500) * 0.01
    stamps = uniform + np.random.default_rng(0).uniform(-0.003, 0.003, 500)
    true_time = uniform if is_sampled_uniformly else stamps
    channel = remove_timestamp_jitter({"speed": Channel("speed", stamps, np.sin(9 * true_time))})["speed"]
    np.testing.assert_allclose(channel.time, true_time, atol=3e-4)


def test_correction_rate_does_not_depend_on_the_order_of_runs():
    runs = []
    for rate, inertia in ((10, 0.5), (200, 0.55)):
        time = np.arange(10 * rate) / rate
        noise = np.random.default_rng(rate).normal(0, rotor.NOISE, len(time))
        runs.append({"time": time, "torque": rotor.torque(time), "speed": rotor.speed(time, inertia) + noise})
    first, second = (rotor.fitted(order, options=FitOptions(correction=5)) for order in (runs, runs[::-1]))
    assert first.values == pytest.approx(second.values, rel=1e-6)
    assert second.sensors["rotor.shaft.speed"]["correction"] == pytest.approx(5)


def test_period_far_below_the_logs_is_refused():
    with pytest.raises(InputError, match="longer `period`"):
        rotor.fitted(Run(log=rotor.log(), period=1e-6))


@pytest.mark.parametrize("unit", ["N*m", "1"])
def test_held_input_with_rounded_timestamps_is_not_late(unit):
    grid, values = np.arange(300) / 300, np.random.default_rng(0).normal(size=300)
    channel = Channel("input", np.round(grid, 6), values)
    np.testing.assert_array_equal(resample_input(channel, grid, True, unit), values)


@pytest.mark.parametrize("missing_index", [48, 51])
def test_missing_sample_beside_a_step_does_not_overshoot(missing_index):
    time = 0.01 * np.arange(100)
    torque = (time > 0.495) + 0.3 * np.sin(20 * time)
    is_kept = np.arange(100) != missing_index
    channel = read_log({"time [s]": time[is_kept], "torque [N*m]": torque[is_kept]})["torque"]
    np.testing.assert_allclose(resample_input(channel, time, False, "N*m"), torque, atol=2e-3)
