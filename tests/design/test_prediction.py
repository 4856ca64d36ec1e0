import jax
import numpy as np
import pytest
from scipy import signal

import jaxdrive
from jaxdrive import InputError, Inputs
from jaxdrive.design import Rig, predict
from tests.design.rigs import INERTIA, NOISE, fit_flywheel, flywheel_log, flywheels, short_shuffle_fit

SPEED, FREE = "first.shaft.speed", ["first.inertia"]


def again(log):
    return Inputs(log["time"], {"drive.torque": log["torque"]})


def error(result):
    return result.parameters["first.inertia"].stderr


def test_the_error_of_an_inertia_is_the_closed_form_even_for_a_float32_caller():
    time = np.arange(1001) / 100
    with jax.enable_x64(False):
        rig = Rig.of_model(flywheels(), ["drive.torque"], {SPEED: NOISE}, FREE)
        found = predict(rig, Inputs(time, {"drive.torque": 2.0}))
    # The speed is T·t/J, so its slope by J is T·t/J².
    assert error(found) == pytest.approx(NOISE * INERTIA**2 / np.linalg.norm(2 * time), rel=2e-3)
    assert found.worst == pytest.approx(1.96 * error(found) / 0.4)
    np.testing.assert_allclose(found.outputs[SPEED], 2 * time / INERTIA, atol=1e-9)


def test_a_manoeuvre_that_moves_nothing_tells_nothing():
    rig = Rig.of_model(flywheels(), ["drive.torque"], {SPEED: NOISE}, FREE)
    found = predict(rig, Inputs([0, 2], {"drive.torque": 0.0}))
    assert found.worst == np.inf and "no effect" in found.findings[0].message


@pytest.mark.parametrize(("memory", "torque_noise"), [(0, 0), (0.9, 0), (0, 0.3)])
def test_repeating_a_run_gives_its_error_again_and_halves_the_variance_with_it(memory, torque_noise):
    white, other = np.random.default_rng(0).normal(size=(2, 1001))
    log = flywheel_log(signal.lfilter([NOISE], [1, -memory], white), torque_noise * other)
    result = fit_flywheel(log, FREE)
    assert result.stage.gains.any() == bool(torque_noise)
    assert error(predict(Rig.of_fit(result, alone=True), again(log))) == pytest.approx(
        error(result), rel=0.03
    )
    assert error(predict(result, again(log))) == pytest.approx(error(result) / 2**0.5, rel=0.03)


def test_a_value_of_each_run_gets_an_entry_for_the_planned_one(tmp_path):
    result = short_shuffle_fit()
    time = np.arange(301) / 100
    found = predict(result, Inputs(time, {"driveline.engine_torque": 50 * np.sin(20 * time)}))
    assert found.parameters["load_torque"].stderr.shape == (2,) and "load_torque[planned]" in str(found)
    assert len(found.plot().data) == 3

    found.write_csv(tmp_path / "test.csv")
    channel = jaxdrive.read_log(tmp_path / "test.csv")["driveline.engine_torque"].to("N*m")
    np.testing.assert_allclose([channel.time, channel.values], [time, 50 * np.sin(20 * time)], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"like": "run9"}, "Unknown run"),
        ({"values": {"driveline.stiffness": 1}}, "is a free parameter"),
        ({"start": {"speed": 1}}, "Unknown input or measured motion"),
    ],
)
def test_a_rig_refuses_what_it_cannot_use(change, message):
    with pytest.raises(InputError, match=message):
        Rig.of_fit(short_shuffle_fit(), **change)


def test_the_start_and_the_fixed_values_of_a_test_can_differ_from_the_run():
    start = {"engine_speed": "3000 rpm", "wheel_speed": 100 * np.pi / 7, "driveline.engine_torque": 13}
    rig = Rig.of_fit(short_shuffle_fit(), values={"driveline.ratio": 7}, start=start)
    found = predict(rig, Inputs([0, 1]))
    # 13 N·m in this gear just carries the load.
    np.testing.assert_allclose(found.outputs["engine_speed"], 100 * np.pi, rtol=1e-3)
    np.testing.assert_allclose(found.outputs["wheel_speed"], 100 * np.pi / 7, rtol=1e-3)
