import jax
import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from jaxdrive import InputError, Inputs, Network, Settings, SimulationError, blocks, energy_account, simulate
from jaxdrive.blocks import AutomatedManualTransmission as Transmission
from tests.blocks.bench import assert_account_closes, assert_gradients_match, on_bench, run

TIME = np.arange(2501) * 2e-3
POWERS = [
    "transferred.input",
    "transferred.output",
    "loss.clutch",
    "loss.mesh",
    "loss.damping",
    "stored.kinetic",
    "stored.settling",
]
OUTPUTS = [
    *(f"{port}.{kind}" for port in ("input", "output") for kind in ("speed", "acceleration")),
    *(f"power.{name}" for name in POWERS),
    *Transmission.output_units(),
]
RATIOS = dict(zip(range(-1, 6), [-4.47, 1, 4.47, 2.47, 1.47, 1, 0.8], strict=True))
LOCKED = {"initial_gear": None, "clutch_initially_locked": True, "initial_input_speed": 200}
UNDAMPED = {"input_damping": 0, "output_damping": np.zeros(7)}


def steps(first, *changes):
    """A held signal: its first value, then (time, value) pairs."""
    times, values = zip((0, first), *changes, strict=True)
    return np.array(values, float)[np.searchsorted(times, TIME + 1e-9) - 1]


def drive(block, gear, input_torque=0, output_torque=0, **signals):
    values = {"part.gear": gear, "input.torque": input_torque, "output.torque": output_torque}
    values |= {f"part.{name}": value for name, value in signals.items()}
    inputs = Inputs(TIME, {name: value + 0 * TIME for name, value in values.items()})
    return run(on_bench(block), inputs, OUTPUTS, Settings(step=2e-3, method="heun"))


def at(values, time):
    return values[round(time / 2e-3)]


def assert_ramps(found, *corners):
    np.testing.assert_allclose(found["command"], np.interp(TIME, *zip(*corners, strict=True)), atol=1e-9)


def test_the_default_shift_lasts_one_and_a_quarter_seconds():
    found = drive(Transmission(**LOCKED), steps(1, (1, 2)), 1)
    assert_ramps(found, (1, 1), (1.5, 0), (1.75, 0), (2.25, 1))
    assert found["shifting"].sum() * 2e-3 == pytest.approx(1.25, abs=2.1e-3)
    assert [at(found["engaged_gear"], time) for time in (1.748, 1.752)] == [1, 2]
    synchronising = (TIME > 1.503) & (TIME < 1.749)
    assert not found["clutch_torque"][synchronising].any()
    assert not found["locked"][synchronising].any()
    lagged = 0.6 + 0.02 / 0.5 * (1 - np.exp(-10))  # A first-order lag, 0.2 s into a ramp.
    assert at(found["clutch_force"], 1.2) == pytest.approx(5000 * lagged)
    assert (found["speed_ratio"][0], found["speed_ratio"][-1]) == (4.47, 2.47)
    assert found["input.speed"][-1] == pytest.approx(2.47 * found["output.speed"][-1])
    assert_account_closes(found)


def test_ramps_finish_and_the_latest_request_engages():
    found = drive(Transmission(**LOCKED), steps(1, (0.5, 2), (1.1, 3), (1.5, 0), (3, -1)))
    assert_ramps(found, (0.5, 1), (1, 0), (1.25, 0), (1.75, 1), (2.25, 0), (3.25, 0), (3.75, 1))
    assert [at(found["engaged_gear"], time) for time in (1.24, 1.26, 2.49, 2.51, 3.26)] == [1, 3, 3, 0, -1]
    assert (at(found["shifting"], 2.8), at(found["locked"], 2.8)) == (0, 0)
    assert found["input.speed"][-1] == pytest.approx(-4.47 * found["output.speed"][-1])


@pytest.mark.parametrize(
    ("synchronised", "gear", "closing_from"), [(False, 2, 0.25), (True, 2, 0), (True, 3, 0.25)]
)
def test_an_open_clutch_closes_once_the_gear_is_synchronised(synchronised, gear, closing_from):
    found = drive(Transmission(initial_gear=2, synchroniser_initially_locked=synchronised), gear)
    assert_ramps(found, (closing_from, 0), (closing_from + 0.5, 1))
    assert found["engaged_gear"][[0, -1]].tolist() == [2, gear]


@pytest.mark.parametrize(("gear", "inertia", "damping"), [(-1, 0.128, 0.003), (3, 0.062, 0.002)])
def test_the_equations_hold_locked_and_slipping_both_ways(gear, inertia, damping):
    ratio = RATIOS[gear]
    engine = 700 * np.sin(2 * TIME)
    load = -ratio * 300 * np.sin(2 * TIME + 0.5)
    block = Transmission(**LOCKED, input_inertia=0.5, clamp_force=2000)
    found = drive(block, gear, engine, load)
    fast, slow, slip = found["input.speed"], found["output.speed"], found["clutch_slip"]
    free = (engine - 0.001 * fast) / 0.5, (load - damping * slow) / inertia
    locked, excess = found["locked"] > 0, free[0] - ratio * free[1]
    factor = np.where(np.where(locked, excess, slip) * ratio * slow > 0, 0.9, 1 / 0.9)
    torque = np.where(locked, excess / (2 + factor * ratio**2 / inertia), 160 * np.sign(slip))
    clear = (abs(ratio * slow) > 100) & np.where(locked, abs(slip) < 1e-6, abs(slip) > 100)
    assert (clear & locked).any() and (slip[clear] > 1).any() and (slip[clear] < -1).any()
    np.testing.assert_allclose(slip, fast - ratio * slow, atol=1e-8)
    for name, expected in {
        "clutch_torque": torque,
        "input.acceleration": free[0] - torque / 0.5,
        "output.acceleration": free[1] + ratio * factor * torque / inertia,
        "power.loss.mesh": (factor - 1) * torque * ratio * slow,
        "power.loss.clutch": -torque * slip,
        "speed_ratio": fast / np.where(clear, slow, 1),
    }.items():
        np.testing.assert_allclose(found[name][clear], expected[clear], rtol=1e-5, atol=1e-3, err_msg=name)
    assert_account_closes(found)


@pytest.mark.parametrize("rate", [150, 600])
def test_the_default_clutch_holds_600_and_slips_at_400(rate):
    block = Transmission(**LOCKED | UNDAMPED, output_inertia=np.full(7, 1e6))
    found = drive(block, 4, rate * TIME)
    assert rate * TIME[np.argmax(found["clutch_slip"] > 1)] == pytest.approx(600, rel=0.01)
    assert found["clutch_torque"].max() == pytest.approx(600, rel=0.01)
    assert found["clutch_torque"][-1] == pytest.approx(400)


def test_external_control_waits_for_an_open_clutch():
    block = Transmission(control="external", initial_gear=1, synchroniser_initially_locked=True)
    command = steps(1.5, (1, 0.02), (2, -1), (2.1, 1))
    found = drive(block, steps(1, (0.5, 2)), 2, clutch_command=command)
    np.testing.assert_allclose(found["command"], np.clip(command, 0, 1))
    assert [at(found["engaged_gear"], time) for time in (2.246, 2.254)] == [1, 2]
    assert not found["clutch_torque"][(TIME > 2.003) & (TIME < 2.249)].any()
    assert [at(found["locked"], time) for time in (1.9, 2.2, 3)] == [1, 0, 1]


@pytest.mark.parametrize(("before", "after", "kept"), [(5, 1, 0.21 / 0.328), (1, 5, 1)])
def test_a_change_of_inertia_only_loses_energy_and_reports_it(before, after, kept):
    block = Transmission(**UNDAMPED, control="external", initial_gear=None, synchronisation_time=0.0731)
    parts = {"part": block, "load": blocks.Inertia(0.2, initial_speed=100)}
    model = Network(parts, [["part.input"], ["part.output", "load.shaft"]])
    inputs = Inputs(TIME, {"part.gear": steps(before, (1, after)), "part.clutch_command": 0})
    found = run(model, inputs, ["output.speed", "shift_loss"])
    inertias = {1: 0.328, 5: 0.21}
    drop = (inertias[after] * (100 * kept) ** 2 - inertias[before] * 100**2) / 2
    assert found["output.speed"][-1] == pytest.approx(100 * kept)
    assert found["shift_loss"][-1] == pytest.approx(drop)


def test_the_integrated_account_closes_across_shifts():
    model = on_bench(Transmission(**LOCKED, input_inertia=0.2))
    inputs = Inputs(
        TIME, {"part.gear": steps(4, (0.5, 2), (2.5, 5)), "input.torque": 10, "output.torque": -3}
    )
    account = energy_account(model, inputs)
    assert account.relative_imbalance < 1e-4
    reported = run(model, inputs, ["shift_loss"])["shift_loss"][-1]
    assert reported == pytest.approx(account.losses["network.loss.shifts"], rel=1e-3)


def test_the_table_is_read_in_the_engaged_gear():
    table = np.random.default_rng(0).uniform(0.85, 0.98, (7, 7, 11, 2))
    block, torque, heat = (
        Transmission(**LOCKED, input_inertia=1, efficiency=table),
        140 - 60 * TIME,
        300 + 15 * TIME,
    )
    found = drive(block, steps(2, (1, 4)), torque, temperature=heat)
    axes = (block.gears, block.torque_breakpoints, block.speed_breakpoints, block.temperature_breakpoints)
    point = (found["engaged_gear"], abs(torque), abs(found["input.speed"]), heat)
    held = tuple(np.clip(value, axis[0], axis[-1]) for value, axis in zip(point, axes, strict=True))
    np.testing.assert_allclose(
        found["present_efficiency"], RegularGridInterpolator(axes, table)(held), atol=1e-6
    )
    assert_account_closes(found)
    with pytest.raises(InputError, match=r"part\.temperature' has no value"):
        drive(block, 2)


SMALL = {"gears": (0, 1, 2), "ratios": (1, 3, 2), "input_inertia": 0.2, "initial_input_speed": 150}
SMALL |= {"output_inertia": (1, 3, 2), "output_damping": (0.01, 0.03, 0.02), "clamp_force": 900}
SMALL |= {"synchronisation_time": 0.1013, "clutch_time": 0.2003, "initial_gear": 1}


def test_gradients_under_the_ideal_controller_with_a_table():
    table = np.random.default_rng(0).uniform(0.85, 0.98, (3, 2, 2, 2))
    axes = {"torque_breakpoints": (10, 190), "speed_breakpoints": (20, 400)}
    block = Transmission(**SMALL, **axes, efficiency=table, temperature=330, clutch_initially_locked=True)
    values = {"part.gear": steps(1, (0.2, 2), (0.6, 1))[:1000], "input.torque": 60, "output.torque": -70}
    assert_gradients_match(
        on_bench(block), Inputs(TIME[:1000], values), ["part.input.speed", "part.output.speed"]
    )


def test_shift_time_gradients_are_true_slopes_when_events_fall_on_steps():
    model = on_bench(Transmission(**LOCKED, input_inertia=0.2))
    inputs = Inputs(
        TIME, {"part.gear": steps(4, (0.5, 2), (1.5, 5)), "input.torque": 10, "output.torque": -3}
    )

    def speed(times):
        changed = model.with_values({"part.synchronisation_time": times[0], "part.clutch_time": times[1]})
        return simulate(changed, inputs, ["part.output.speed"])["part.output.speed"][np.array([1200, -1])]

    both, times = jax.jit(lambda times, way: jax.jvp(speed, (times,), (way,))), np.array([0.25, 0.5])
    for way in np.eye(2):
        wide = (both(times + 4e-3 * way, way)[0] - both(times - 4e-3 * way, way)[0]) / 8e-3
        for offset in (0, 3e-4, 1e-3):
            np.testing.assert_allclose(both(times + offset * way, way)[1], wide, rtol=0.02)


def test_gradients_under_external_control():
    block = Transmission(**SMALL, control="external", efficiency=(0.99, 0.9, 0.95), initial_output_speed=40)
    values = {"part.gear": steps(1, (0.5, 2)), "part.clutch_command": steps(1, (0.6, 0), (0.65, 1))}
    values |= {"input.torque": 20 + 120 * np.maximum(TIME - 1, 0), "output.torque": -20 + 0 * TIME}
    inputs = Inputs(TIME[:1200], {name: value[:1200] for name, value in values.items()})
    unused = ["clutch_time", "torque_breakpoints", "speed_breakpoints", "temperature_breakpoints"]
    assert_gradients_match(on_bench(block), inputs, ["part.input.speed", "part.output.speed"], unused)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gears": (-1, 0, 1, 2, 3, 4, 4.5)}, "whole numbers"),
        ({"gears": (0, -1, 1, 2, 3, 4, 5)}, "strictly increase"),
        ({"gears": range(1, 8)}, "include 0"),
        ({"gears": (0, 1), "ratios": (1, 2)}, "output_inertia needs a value for each of the 2 gears"),
        ({"ratios": np.arange(7)}, "must not be zero"),
        ({"efficiency": np.ones((7, 7, 11, 3))}, "has the shape"),
        ({"initial_gear": 6}, "initial_gear must be one of"),
        ({"static_friction": 0.3}, "at least kinetic_friction"),
        ({"clutch_time": 0}, "clutch_time must be positive"),
        ({"clutch_initially_locked": True}, "locked in neutral"),
    ],
)
def test_invalid_values_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        Transmission(**values)


def test_invalid_commands_fail_the_run():
    for gear, message in [(steps(1, (1, 6)), "must be one of"), (1.5, "must be one of"), (0, "in neutral")]:
        with pytest.raises(SimulationError, match=message):
            drive(Transmission(**LOCKED), gear)
    with pytest.raises(InputError, match="external"):
        simulate(on_bench(Transmission()), Inputs(TIME, {"part.gear": 1, "part.clutch_command": TIME}))
