import control
import jax
import numpy as np
import pytest

from jaxdrive import InputError, Inputs, Network, Settings, blocks, linearize, simulate
from tests import launch_car

FREQUENCIES = np.array([0.3, 4.0, 18.0, 200.0])
S = 1j * FREQUENCIES


def clutched(engine_speed=50.0):
    parts = {
        "engine": blocks.TorqueSource(),
        "flywheel": blocks.Inertia(0.3, initial_speed=engine_speed),
        "clutch": blocks.Clutch(80.0, 100.0),
        "disc": blocks.Inertia(0.1, initial_speed=50.0),
        "shaft": blocks.Shaft(600.0, 0.5),
        "load": blocks.Inertia(2.0),
    }
    joints = [
        ("flywheel.shaft", "engine.shaft", "clutch.input"),
        ("disc.shaft", "clutch.output", "shaft.input"),
        ("load.shaft", "shaft.output"),
    ]
    return Network(parts, joints)


def shuffle(inertia):
    mobility = 1 / inertia + 1 / 2.0
    return np.sqrt(600 * mobility), 0.5 * mobility / (2 * np.sqrt(600 * mobility))


def test_the_two_mass_model_gives_its_published_mode_and_matrices_even_from_float32():
    driveline = blocks.TwoMassDriveline()
    with jax.enable_x64(False):
        at = {"d.engine_torque": 50.0, "d.load_torque": 10.0}
        linear = linearize(Network({"d": driveline}, []), at, outputs="d.shaft_torque")
    rigid, mode = linear.modes
    assert rigid.eigenvalue == 0
    assert (mode.natural_frequency, mode.hertz) == pytest.approx((18.4466, 2.9359), abs=5e-5)
    assert mode.damping_ratio == pytest.approx(0.046117, abs=5e-7)
    # Momentum is kept, so the flywheel swings against the car.
    assert mode.shape["d.wheels.speed"] / mode.shape["d.flywheel.speed"] == pytest.approx(-0.2 * 12 / 128)
    expected = control.ss(*driveline.state_space())(S)
    np.testing.assert_allclose(linear.frequency_response(FREQUENCIES), expected, rtol=1e-10)
    system = linear.to_control()
    np.testing.assert_allclose(system(S), expected, rtol=1e-10)
    assert system.input_labels == ["d_engine_torque", "d_load_torque"]
    assert "d.shaft_torque" in str(linear)


def test_a_stuck_clutch_joins_its_sides_and_leaves_no_pole_of_the_solver():
    linear = linearize(clutched(), {"engine.torque": 20.0})
    assert linear.stuck == ("clutch.friction",)
    assert linear.states == linear.outputs == ("flywheel.shaft.speed", "load.shaft.speed", "shaft.twist")
    assert (linear.modes[-1].natural_frequency, linear.modes[-1].damping_ratio) == pytest.approx(shuffle(0.4))
    np.testing.assert_allclose(linear.B[:, 0], [1 / 0.4, 0, 0], atol=1e-8)


@pytest.mark.parametrize(("speed", "torque"), [(90.0, 20.0), (50.0, 900.0), (50.0, -900.0)])
def test_a_clutch_that_slips_or_breaks_away_parts_its_sides(speed, torque):
    at = {"engine.torque": torque, "clutch.command": 0.5}
    linear = linearize(clutched(speed), at, inputs=["clutch.command", "clutch.kinetic_capacity"])
    assert linear.stuck == ()
    assert [mode.natural_frequency for mode in linear.modes] == pytest.approx([0, 0, shuffle(0.1)[0]])
    np.testing.assert_allclose(linear.B[1], np.sign(torque) * np.array([80, 0.5]) / 0.1)


def test_a_run_is_linearised_at_any_time_or_in_a_given_state():
    model, run = clutched(90.0), Inputs([0, 2], {"engine.torque": [0.0, 20.0]})
    early, late = linearize(model, run, time=0.05), linearize(model, run)
    assert (early.stuck, late.stuck) == ((), ("clutch.friction",))
    assert early.operating_point["engine.torque"] == pytest.approx(0.5)
    assert early.operating_point["flywheel.shaft.speed"] == pytest.approx(90 - (4 - 0.0125) / 0.3, rel=1e-6)
    given = linearize(model, {"engine.torque": 20.0}, state=simulate(model, run, ()).final_state)
    np.testing.assert_allclose(given.A, late.A)


def test_a_speed_source_is_exact_and_its_torque_follows_the_rate():
    parts = {
        "dyno": blocks.SpeedSource(),
        "rotor": blocks.Inertia(0.5),
        "shaft": blocks.Shaft(600.0, 0.5),
        "load": blocks.Inertia(2.0),
    }
    model = Network(parts, [("dyno.shaft", "rotor.shaft", "shaft.input"), ("load.shaft", "shaft.output")])
    linear = linearize(model, {"dyno.speed": 30.0}, outputs=["load.shaft.speed", "dyno.shaft.torque"])
    assert linear.states == ("load.shaft.speed", "shaft.twist")
    follows = (600 + 0.5 * S) / (2 * S**2 + 0.5 * S + 600)
    gains = linear.frequency_response(FREQUENCIES, input="dyno.speed")
    np.testing.assert_allclose(gains, [follows, -S * (0.5 + 2 * follows)], rtol=1e-9)
    with pytest.raises(InputError, match="follows the rate"):
        linear.to_control()


def fed_back(**sensor):
    parts = {
        "motor": blocks.TorqueSource(),
        "push": blocks.TorqueSource(0.0),
        "rotor": blocks.Inertia(2.0, initial_speed=5.0),
        "sensor": blocks.Sensor(gain=-3.0, **sensor),
    }
    wires = {"sensor.input": "rotor.shaft.speed", "motor.torque": "sensor.reading"}
    return Network(parts, [("rotor.shaft", "motor.shaft", "push.shaft")], wires)


def test_wires_close_their_loop_without_delay():
    linear = linearize(fed_back(lag=0.1), inputs="push.torque", outputs="rotor.angle")
    gain = linear.frequency_response(FREQUENCIES, "rotor.angle", "push.torque")
    np.testing.assert_allclose(gain, 1 / (2 * S + 3 / (1 + 0.1 * S)) / S, rtol=1e-10)


def test_the_launch_car_answers_a_small_step_as_its_linear_model_does():
    time = np.linspace(0, 4, 401)
    given = {"gearbox.clutch_command": np.clip(time / 2, 0, 1), "gearbox.gear": 1.0}
    runs = [
        Inputs(time, given | {"engine.torque": 60 + extra * (time >= 3)}, ["engine.torque"])
        for extra in (0, 1)
    ]
    model, settings = launch_car.car(), Settings(step=1e-3)
    base, pushed = (simulate(model, run, "shaft.torque", settings) for run in runs)
    linear = linearize(model, runs[0], state=base.final_state, inputs="engine.torque", outputs="shaft.torque")
    assert len(linear.stuck) >= 3
    assert max(mode.natural_frequency for mode in linear.modes) < 100
    predicted = control.step_response(linear.to_control(), time[:101]).outputs
    change = (pushed["shaft.torque"] - base["shaft.torque"])[300:]
    np.testing.assert_allclose(change, predicted, atol=5e-3 * predicted.max())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": {}}, "has no value"),
        ({"at": {"engine.torque": [1.0, 2.0]}}, "one finite number"),
        ({"time": 1.0}, "needs Inputs"),
        ({"at": Inputs([0, 1], {"engine.torque": 1.0}), "time": 2.0}, "outside the inputs"),
        ({"inputs": "engine.torqe"}, "Did you mean"),
        ({"inputs": "load.initial_speed"}, "single number"),
        ({"outputs": "shaft.torqe"}, "Did you mean"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        linearize(clutched(), **{"at": {"engine.torque": 20.0}} | arguments)


def test_a_delay_and_a_trace_are_refused():
    with pytest.raises(InputError, match="delay"):
        linearize(fed_back(delay=0.02))
    with pytest.raises(InputError, match="traced"):
        jax.grad(lambda torque: linearize(clutched(), {"engine.torque": torque}).A[0, 0])(1.0)
