"""Ten examples of the Modelica Standard Library, rebuilt from public blocks, against Dymola's results."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from jaxdrive import Inputs, Network, Settings, blocks, simulate

STEP = 2.5e-4
EVENT_TOLERANCE = 2e-3


class Case(NamedTuple):
    model: Network
    speeds: dict  # The reference's column, from a sum of our outputs with their factors.
    linear: dict = {}
    held: dict = {}
    modes: dict = {}  # A column that is zero while a contact holds, and our flag.


def sine(amplitude, frequency):
    return lambda time: amplitude * np.sin(2 * np.pi * frequency * time)


def stairs(times, values):
    return lambda time: np.asarray(values, float)[np.searchsorted(times, time + 1e-9)]


def speed(block):
    return {f"{block}.shaft.speed": 1}


def relative(block):
    return {f"{block}.output.speed": 1, f"{block}.input.speed": -1}


def coupled_clutches():
    parts = {"drive": blocks.TorqueSource()}
    parts |= {f"J{i}": blocks.Inertia(1, initial_speed=10 if i == 1 else 0) for i in (1, 2, 3, 4)}
    parts |= {f"clutch{i}": blocks.Clutch(10, 11) for i in (1, 2, 3)}
    joints = [("drive.shaft", "J1.shaft")]
    for i in (1, 2, 3):
        joints += [(f"J{i}.shaft", f"clutch{i}.input"), (f"clutch{i}.output", f"J{i + 1}.shaft")]
    return Case(
        Network(parts, joints),
        {"J1.w": speed("J1")} | {f"clutch{i}.w_rel": relative(f"clutch{i}") for i in (1, 2, 3)},
        {"drive.torque": sine(10, 5), "clutch1.command": lambda time: np.cos(0.4 * np.pi * time)},
        {"clutch2.command": stairs([0.4], [0, 1]), "clutch3.command": stairs([0.9], [0, 1])},
        {f"clutch{i}.mode": f"clutch{i}.locked" for i in (1, 2, 3)},
    )


def simple_gear_shift():
    parts = {
        "drive": blocks.TorqueSource(),
        "engine": blocks.Inertia(1),
        "planetary": blocks.PlanetarySet(1.5),
        "clutch": blocks.Clutch(100),
        "brake": blocks.Brake(100),
        "load": blocks.Inertia(10),
        "fan": blocks.TorqueLoad(quadratic=20 / 10.471975511966**2),
    }
    joints = [
        ("drive.shaft", "engine.shaft", "planetary.sun", "clutch.input"),
        ("planetary.ring", "clutch.output", "brake.shaft"),
        ("planetary.carrier", "load.shaft", "fan.shaft"),
    ]
    return Case(
        Network(parts, joints),
        {"engine.w": speed("engine"), "load.w": speed("load"), "clutch.w_rel": relative("clutch")},
        {
            "clutch.command": lambda time: np.interp(time, [2, 2.1], [0, 1]),
            "brake.command": lambda time: np.interp(time, [2, 2.1], [1, 0]),
        },
        {"drive.torque": stairs([0.5], [0, 20])},
        {"clutch.mode": "clutch.locked", "brake.mode": "brake.locked"},
    )


def geared_pair(first, gear, second, **inputs):
    parts = {
        "T1": blocks.TorqueSource(0),
        "J1": first,
        "gear": gear,
        "J2": second,
        "T2": blocks.TorqueSource(),
    }
    joints = [("T1.shaft", "J1.shaft", "gear.input"), ("gear.output", "J2.shaft", "T2.shaft")]
    return Case(
        Network(parts, joints), {"Inertia2.w": speed("J2")}, modes={"gear.mode": "gear.locked"}, **inputs
    )


def lossy_gear_demo1():
    torques = {"T1.torque": sine(10, 1), "T2.torque": lambda time: -10 + 2.5 * time}
    return geared_pair(blocks.Inertia(1), blocks.Gear(2, 0.5), blocks.Inertia(1.5), linear=torques)


def lossy_gear_demo3():
    rotor = blocks.Inertia(0.001, initial_speed=10)
    gear = blocks.Gear(1, 0.25, forward_drag=0.625, backward_drag=2.5)
    return geared_pair(rotor, gear, rotor, held={"T2.torque": stairs([0.5], [0, 1])})


def first():
    parts = {
        "drive": blocks.TorqueSource(),
        "motor": blocks.Inertia(0.1),
        "gear": blocks.Gear(10),
        "inertia2": blocks.Inertia(2, damping=10),
        "spring": blocks.Shaft(1e4),
        "inertia3": blocks.Inertia(2),
    }
    joints = [
        ("drive.shaft", "motor.shaft", "gear.input"),
        ("gear.output", "inertia2.shaft", "spring.input"),
        ("spring.output", "inertia3.shaft"),
    ]
    speeds = {"damper.w_rel": {"inertia2.shaft.speed": -1}, "inertia3.w": speed("inertia3")}
    return Case(Network(parts, joints), speeds, {"drive.torque": sine(10, 5)})


def backlash():
    parts = {
        "springDamper": blocks.Shaft(2e4, 50, initial_twist=-np.pi / 2),
        "elastoBacklash": blocks.Backlash(2e4, 50, initial_twist=-np.pi / 2, play=np.pi / 4),
    }
    joints = [
        joint
        for name in parts
        for joint in [("ground", f"{name}.input"), (f"{name}.output", f"{name}_J.shaft")]
    ]
    rotors = {f"{name}_J": blocks.Inertia(5) for name in parts}
    return Case(Network(parts | rotors, joints), {f"{name}.w_rel": relative(name) for name in parts})


def one_way_clutch():
    parts = {
        "drive": blocks.TorqueSource(),
        "inertiaIn": blocks.Inertia(1, initial_speed=-0.5),
        "freewheel": blocks.Freewheel(1.5, 37.5),
        "inertiaOut": blocks.Inertia(1, initial_speed=0),
    }
    joints = [("drive.shaft", "inertiaIn.shaft", "freewheel.input"), ("freewheel.output", "inertiaOut.shaft")]
    return Case(
        Network(parts, joints),
        {"inertiaIn.w": speed("inertiaIn"), "oneWayClutch.w_rel": relative("freewheel")},
        {"drive.torque": sine(10, 3)},
        {"freewheel.command": stairs([0.3, 0.95, 1.6], [0, 1, 0, 1])},
        {"oneWayClutch.w_rel": "freewheel.locked"},
    )


def rolling_wheel():
    parts = {
        "drive": blocks.TorqueSource(),
        "wheel": blocks.RollingWheel(radius=1, inertia=1),
        "mass": blocks.Mass(1),
        "drag": blocks.ForceLoad(quadratic=0.4),
    }
    joints = [("drive.shaft", "wheel.axle"), ("wheel.hub", "mass.flange", "drag.flange")]
    return Case(
        Network(parts, joints), {"inertia.w": speed("drive")}, held={"drive.torque": stairs([0.1], [0, 10])}
    )


def vehicle():
    body = blocks.VehicleBody(100, rolling_coefficient=0.01, rolling_threshold=0.001, drag_area=0.5)
    parts = dict.fromkeys(("vehicle", "vehicle1", "trailer"), body)
    times, joints = [5, 10.8, 20, 25, 50, 55], [("vehicle1.hub", "trailer.hub")]
    speeds = {f"{name}.v": {f"{name}.hub.speed": 1} for name in parts}
    held = {f"{name}.grade": stairs(times, [0, 0, 0, 0.05, 0, 0, 0]) for name in parts}
    for name, cars in (("vehicle", 1), ("vehicle1", 2)):
        parts |= {f"{name}_drive": blocks.TorqueSource(), f"{name}_wheel": blocks.RollingWheel(0.25)}
        joints += [(f"{name}_drive.shaft", f"{name}_wheel.axle"), (f"{name}_wheel.hub", f"{name}.hub")]
        torques = cars * 6.214417602040816 * np.array([0, 5.6, 1, 2.8, 1, -5, 0])
        held[f"{name}_drive.torque"] = stairs(times, torques)
    return Case(Network(parts, joints), speeds, held=held)


def brake():
    pairs = {"mass1": "brake", "mass2": "brake1"}
    parts = {mass: blocks.Mass(1, initial_speed=1) for mass in pairs}
    parts |= {name: blocks.LinearBrake(1) for name in pairs.values()}
    return Case(
        Network(parts, [(f"{mass}.flange", f"{name}.flange") for mass, name in pairs.items()]),
        {f"{mass}.v": {f"{mass}.flange.speed": 1} for mass in pairs},
        held={f"{name}.command": stairs([0.1], [0, 1]) for name in pairs.values()},
        modes={f"{name}.mode": f"{name}.locked" for name in pairs.values()},
    )


CASES = {
    "CoupledClutches": coupled_clutches,
    "SimpleGearShift": simple_gear_shift,
    "LossyGearDemo1": lossy_gear_demo1,
    "LossyGearDemo3": lossy_gear_demo3,
    "First": first,
    "Backlash": backlash,
    "OneWayClutch": one_way_clutch,
    "RollingWheel": rolling_wheel,
    "Vehicle": vehicle,
    "Brake": brake,
}


def switches(time, stuck):
    """The times at which a contact sticks or releases, and which of the two, once the run is under way."""
    changes = np.flatnonzero(stuck[1:] != stuck[:-1]) + 1
    changes = changes[time[changes] > 2 * STEP]
    # A touch briefer than the tolerance on events cannot be resolved. OneWayClutch grazes once, at 1.5 s.
    brief = np.flatnonzero(np.diff(time[changes]) < EVENT_TOLERANCE)
    changes = np.delete(changes, [*brief, *(brief + 1)])
    return time[changes], stuck[changes]


def compare(case, reference, step):
    """The largest speed error over its column's peak, and the largest error in the time of an event."""
    times = reference["time"]
    time = np.linspace(0, times[-1], round(times[-1] / step) + 1)
    inputs = Inputs(time, {name: of(time) for name, of in (case.linear | case.held).items()}, case.held)
    outputs = [*{name for terms in case.speeds.values() for name in terms}, *case.modes.values()]
    result = simulate(case.model, inputs, sorted(outputs), Settings(step=step))
    errors, delays = [], [0.0]
    for column, terms in case.speeds.items():
        ours = np.interp(
            times, time, sum(factor * np.asarray(result[name]) for name, factor in terms.items())
        )
        errors.append(abs(ours - reference[column]).max() / abs(reference[column]).max())
    for column, name in case.modes.items():
        found = switches(time, np.asarray(result[name]) == 1)
        expected = switches(times, abs(reference[column]) < 1e-8)
        np.testing.assert_array_equal(found[1], expected[1], f"{name}: {found[0]} for {expected[0]}")
        delays += list(abs(found[0] - expected[0]))
    return max(errors), max(delays)


def read_reference(path):
    names = path.read_text().partition("\n")[0].replace('"', "").split(",")
    return dict(zip(names, np.loadtxt(path, delimiter=",", skiprows=1).T, strict=True))


def exact_first(time):
    """The reference of this case is off by 0.04 %, so its own two equations stand in for the finer limit."""

    def rates(time, state):
        twist, inner, outer = state
        return inner - outer, (sine(100, 5)(time) - 10 * inner - 1e4 * twist) / 12, 1e4 * twist / 2

    solution = solve_ivp(rates, (0, time[-1]), [0, 0, 0], "DOP853", dense_output=True, rtol=1e-11, atol=1e-13)
    _, inner, outer = solution.sol(time)
    return {"time": time, "damper.w_rel": -inner, "inertia3.w": outer}


@pytest.mark.parametrize("name", CASES)
def test_modelica_case(name, outside_data):
    case, reference = CASES[name](), read_reference(outside_data(f"modelica/{name}.csv"))
    error, delay = compare(case, reference, STEP)
    print(f"{name}: speeds within {error:.1e} of their peak, events within {delay * 1e3:.2f} ms")
    assert error < 0.01
    assert delay < EVENT_TOLERANCE

    if name == "First":
        error = compare(case, exact_first(reference["time"]), STEP)[0]
        print(f"  against the exact solution: {error:.1e}")
    for step in (STEP / 8, STEP / 64):
        if error >= 1e-4:
            coarser, error = error, compare(case, reference, step)[0]
            print(f"  at {step * 1e6:.1f} µs: {error:.1e}")
            assert error < coarser / 2
    assert error < 1e-4
