import numpy as np
import pytest
from scipy import signal

from jaxdrive import InputError, Inputs, Settings
from jaxdrive.blocks import TwoMassDriveline
from tests.blocks.bench import assert_account_closes, assert_gradients_match, on_bench, run

TIME = np.linspace(0, 2, 201)
TORQUES = {"part.engine_torque": 50 + 100 * np.clip(10 * TIME - 2, 0, 1), "part.load_torque": 100 + 40 * TIME}
POWERS = ("supplied.engine", "supplied.load", "loss.damping", "stored.kinetic", "stored.spring")
OUTPUTS = ["twist", "wheel_speed", "engine_speed", "shaft_torque", "speed", "acceleration", "jerk"]


def test_the_default_mode_and_transfer_functions():
    block = TwoMassDriveline()
    assert block.natural_frequency == pytest.approx(18.4466, abs=5e-5)
    assert block.damping_ratio == pytest.approx(0.046117, abs=5e-7)
    A, B, C, D = block.state_space()
    rolling, shuffle, _ = sorted(np.linalg.eigvals(A), key=abs)
    assert abs(rolling) < 1e-12
    assert (abs(shuffle), -shuffle.real / abs(shuffle)) == pytest.approx((18.4466, 0.046117), rel=1e-5)
    s, mobility = 7j, 1 / 128 + 1 / (0.2 * 144)
    shape = (40 * s + 8000) / (s**2 + mobility * (40 * s + 8000))
    np.testing.assert_allclose(C @ np.linalg.solve(s * np.eye(3) - A, B) + D, [[shape / 2.4, shape / 128]])


def test_road_load():
    assert TwoMassDriveline().road_load(150, 50, np.pi / 6) == pytest.approx(0.3 * (200 + 700 * 9.80665))


@pytest.mark.parametrize("ratio", [12, -12])
def test_a_run_matches_the_exact_linear_solution(ratio):
    block = TwoMassDriveline(ratio=ratio)
    names = OUTPUTS + [f"power.{name}" for name in POWERS]
    found = run(on_bench(block), Inputs(TIME, TORQUES), names, Settings(step=1e-3))
    A, B, C, D = block.state_space()
    given = np.column_stack(list(TORQUES.values()))
    _, torque, states = signal.lsim((A, B, C, D), given, TIME)
    rates = states @ A.T + given @ B.T
    motion = [0.3 * states[:, 1], 0.3 * rates[:, 1], 0.3 * (rates @ C[0] - 40) / 128]
    for name, expected in zip(OUTPUTS, [*states.T, torque, *motion], strict=True):
        np.testing.assert_allclose(found[name], expected, atol=1e-7 * abs(expected).max(), err_msg=name)
    assert_account_closes(found)


def test_a_steady_start_excites_no_vibration():
    block = TwoMassDriveline(engine_torque=80, load_torque=100, initial_wheel_speed=10, initially_steady=True)
    found = run(on_bench(block), Inputs(TIME), ["engine_speed", "acceleration"])
    assert found["engine_speed"][0] == pytest.approx(120)
    np.testing.assert_allclose(found["acceleration"], 0.3 * (12 * 80 - 100) / (128 + 0.2 * 144))


def test_gradients_match_differences_in_every_parameter():
    block = TwoMassDriveline(
        engine_torque=80, initial_engine_speed=130, initial_wheel_speed=10, initial_twist=0.1
    )
    assert_gradients_match(on_bench(block), Inputs(TIME), ["part.wheel_speed"], unused=["gravity"])


@pytest.mark.parametrize(
    "values",
    [{"ratio": 0}, {"flywheel_inertia": 0}, {"damping": -1}, {"initial_twist": 0, "initially_steady": True}],
    ids=str,
)
def test_invalid_values_are_refused(values):
    with pytest.raises(InputError, match=next(iter(values))):
        TwoMassDriveline(**values)
