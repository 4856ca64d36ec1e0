import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from jaxdrive import InputError, Inputs, SimulationError, simulate
from jaxdrive.blocks import OpenDifferential
from tests.blocks.bench import assert_account_closes, assert_gradients_match, on_bench, run

PORTS = ("driveshaft", "axle1", "axle2")
OUTPUTS = [
    *(f"{port}.{kind}" for port in PORTS for kind in ("speed", "acceleration", "torque")),
    *(f"power.transferred.{port}" for port in PORTS),
    *("power.loss.mesh", "power.loss.damping", "power.stored.kinetic", "power.stored.settling"),
    "present_efficiency",
]
INERTIAS, DAMPINGS = np.array([[0.1], [1.5], [2.0]]), np.array([[0.004], [0.02], [0.03]])
VALUES = {f"{port}_inertia": value for port, (value,) in zip(PORTS, INERTIAS, strict=True)}
VALUES |= {f"{port}_damping": value for port, (value,) in zip(PORTS, DAMPINGS, strict=True)}
VALUES |= {"initial_axle1_speed": 30.0, "initial_axle2_speed": 20.0}
TIME = np.linspace(0, 3, 301)
TORQUES = np.array([210 * np.cos(2 * TIME), -150 * np.cos(2 * TIME + 0.3), -170 * np.cos(2 * TIME - 0.4)])
DRIVE = {f"{port}.torque": torque for port, torque in zip(PORTS, TORQUES, strict=True)}
TABLE = np.random.default_rng(0).uniform(0.85, 0.98, (7, 11, 2))


@pytest.mark.parametrize(("side", "half"), [("left", 2), ("right", -2)])
def test_the_equations_hold_in_all_four_quadrants(side, half):
    model = on_bench(OpenDifferential(**VALUES, efficiency=0.9, crown_wheel_side=side))
    torques = TORQUES * [[np.sign(half)], [1], [1]]
    found = run(model, Inputs(TIME, DRIVE | {"driveshaft.torque": torques[0]}), OUTPUTS)
    speeds = np.array([found[f"{port}.speed"] for port in PORTS])
    free = (torques - DAMPINGS * speeds) / INERTIAS
    excess = free[0] - half * (free[1] + free[2])
    factor = np.where(excess * speeds[0] > 0, 0.9, 1 / 0.9)
    mesh = excess / (1 / INERTIAS[0] + factor * half**2 * (1 / INERTIAS[1:]).sum())
    expected = free + np.array([-mesh, half * factor * mesh, half * factor * mesh]) / INERTIAS
    moving = abs(speeds[0]) > 2
    assert len(set(zip(mesh[moving] > 0, speeds[0, moving] > 0, strict=True))) == 4
    np.testing.assert_allclose(speeds[:, 0], [50 * half, 30, 20])
    np.testing.assert_allclose(speeds[0], half * (speeds[1] + speeds[2]), atol=1e-10)
    for port, acceleration, torque in zip(PORTS, expected, torques, strict=True):
        np.testing.assert_allclose(found[f"{port}.acceleration"][moving], acceleration[moving], atol=1e-8)
        np.testing.assert_allclose(found[f"{port}.torque"], torque, atol=1e-8)
    np.testing.assert_allclose(found["power.loss.mesh"][moving], ((factor - 1) * mesh * speeds[0])[moving])
    np.testing.assert_allclose(found["power.loss.damping"], -(DAMPINGS * speeds**2).sum(axis=0))
    assert_account_closes(found)


@pytest.mark.parametrize(("load", "direction"), [(178, 1), (182, 0), (220, 0), (225, -1)])
def test_at_rest_it_holds_any_load_between_the_two_efficiencies(load, direction):
    values = VALUES | {"initial_axle1_speed": 0.0, "initial_axle2_speed": 0.0}
    torques = {name: np.full_like(TIME, 100 if "drive" in name else -load) for name in DRIVE}
    found = run(on_bench(OpenDifferential(**values, efficiency=0.9)), Inputs(TIME, torques), OUTPUTS)
    assert np.sign(found["driveshaft.speed"][-1].round(6)) == direction


def test_the_table_is_read_at_the_driveshaft_and_the_oil_temperature():
    block = OpenDifferential(**VALUES, efficiency=TABLE)
    axes = (block.torque_breakpoints, block.speed_breakpoints, block.temperature_breakpoints)
    for temperature in ({}, {"part.temperature": 280 + 30 * TIME}):
        found = run(on_bench(block), Inputs(TIME, DRIVE | temperature), OUTPUTS)
        point = (abs(TORQUES[0]), abs(found["driveshaft.speed"]), temperature.get("part.temperature", 297.15))
        held = tuple(np.clip(value, axis[0], axis[-1]) for value, axis in zip(point, axes, strict=True))
        np.testing.assert_allclose(found["present_efficiency"], RegularGridInterpolator(axes, TABLE)(held))
        assert_account_closes(found)
    with pytest.raises(SimulationError, match="in kelvin"):
        run(on_bench(block), Inputs(TIME, DRIVE | {"part.temperature": TIME - 1}), OUTPUTS)
    with pytest.raises(InputError, match=r"part\.temperature' has no value"):
        simulate(on_bench(OpenDifferential(efficiency=TABLE, needs_temperature=True)), Inputs(TIME))


def test_a_spline_that_overshoots_is_held_at_one():
    axes = {
        "torque_breakpoints": [0, 50, 150, 200],
        "speed_breakpoints": [0],
        "temperature_breakpoints": [300],
    }
    block = OpenDifferential(
        **axes, efficiency=np.reshape([0.5, 1, 1, 0.5], (4, 1, 1)), interpolation="spline"
    )
    found = run(on_bench(block), Inputs(TIME[:2], {"driveshaft.torque": [25, 100]}), ["present_efficiency"])
    np.testing.assert_allclose(found["present_efficiency"], [0.7734375, 1])


def test_gradients_match_differences_in_every_parameter_and_cell():
    model = on_bench(OpenDifferential(**VALUES, efficiency=TABLE))
    assert_gradients_match(model, Inputs(TIME, DRIVE), ["part.axle1.speed", "part.axle2.speed"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ratio": -4}, "ratio must be positive"),
        ({"axle2_inertia": 0}, "axle2_inertia must be positive"),
        ({"driveshaft_damping": -1}, "driveshaft_damping must be zero or positive"),
        ({"efficiency": 1.01}, "efficiency must be above 0"),
        ({"efficiency": TABLE[1:]}, r"shape \(6, 11, 2\)"),
        ({"efficiency": TABLE, "temperature_breakpoints": [300, 300]}, "strictly increase"),
        ({"ambient_temperature": -5}, "must be positive"),
        ({"interpolation": "akima"}, "must be one of"),
    ],
)
def test_invalid_values_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        OpenDifferential(**values)
