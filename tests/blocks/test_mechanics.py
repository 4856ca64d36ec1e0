"""The mechanical rig blocks against closed forms."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

from jaxdrive import InputError, Inputs, Network, Settings, blocks, simulate

TIME = np.linspace(0, 1, 101)


def driven(block, **speeds):
    """The block as `part`, with a speed source on each port."""
    parts, joints = {"part": block}, []
    for port, motion in block.ports.items():
        turning = motion == blocks.ROTATION
        parts[port] = blocks.SpeedSource(speeds[port]) if turning else blocks.VelocitySource(speeds[port])
        joints.append((f"part.{port}", f"{port}.{'shaft' if turning else 'flange'}"))
    return Network(parts, joints)


@pytest.mark.parametrize(("torque", "factor"), [(10, 0.8), (-10, 1 / 0.8)])
def test_free_housing_takes_the_reaction(torque, factor):
    parts = {
        "drive": blocks.TorqueSource(torque),
        "gear": blocks.FreeHousingGear(3, 0.8),
        "output": blocks.SpeedSource(5),
        "housing": blocks.SpeedSource(2),
    }
    joints = [
        ("drive.shaft", "gear.input"),
        ("gear.output", "output.shaft"),
        ("gear.housing", "housing.shaft"),
    ]
    names = ["gear.input.speed", "gear.output.torque", "gear.housing.torque"]
    result = simulate(Network(parts, joints), Inputs(TIME), names)
    expected = [2 + 3 * (5 - 2), -3 * factor * torque, (3 * factor - 1) * torque]
    np.testing.assert_allclose([result[name][-1] for name in names], expected, rtol=1e-8)


def test_planetary_set_loses_as_seen_from_its_carrier():
    parts = {
        "drive": blocks.TorqueSource(10),
        "gears": blocks.PlanetarySet(2.5, 0.9),
        "output": blocks.SpeedSource(4),
    }
    joints = [("drive.shaft", "gears.sun"), ("gears.ring", "ground"), ("gears.carrier", "output.shaft")]
    result = simulate(Network(parts, joints), Inputs(TIME), ["gears.sun.speed", "gears.carrier.torque"])
    assert result["gears.sun.speed"][-1] == pytest.approx(3.5 * 4)
    assert result["gears.carrier.torque"][-1] == pytest.approx(-10 * (1 + 0.9 * 2.5))


def test_bearing_follows_the_stribeck_curve():
    model = driven(blocks.BearingFriction(2, 0.1, 3, 4, stribeck_exponent=1.5), shaft=None)
    speed = np.linspace(-10.1, 9.9, TIME.size)
    parts = {**model.blocks, "rotor": blocks.Inertia(1)}
    model = Network(parts, [("part.shaft", "shaft.shaft", "rotor.shaft")])
    torque = simulate(model, Inputs(TIME, {"shaft.speed": speed}), "part.shaft.torque")["part.shaft.torque"]
    expected = np.sign(speed) * (2 + np.exp(-((abs(speed) / 4) ** 1.5))) + 0.1 * speed
    np.testing.assert_allclose(torque, expected, rtol=1e-8)


def test_guide_holds_up_to_its_static_friction():
    parts = {"push": blocks.ForceSource(), "mass": blocks.Mass(2), "guide": blocks.GuideFriction(4, static=6)}
    model = Network(parts, [("push.flange", "mass.flange", "guide.flange")])
    names = ["mass.position", "mass.flange.acceleration"]
    held, sliding = (simulate(model, Inputs(TIME, {"push.force": force}), names) for force in (5.99, 6.05))
    assert abs(held["mass.position"]).max() < 1e-9
    assert sliding["mass.flange.acceleration"][-1] == pytest.approx((6.05 - 4) / 2)


@pytest.mark.parametrize("symmetric", [True, False])
def test_nonlinear_shaft_integrates_its_stiffness(symmetric):
    twists = [0.1, 0.2, 0.5] if symmetric else [-0.3, 0.1, 0.5]
    stiffness, damping = [100, 400, 250], [1, 3, 2]
    shaft = blocks.NonlinearShaft(stiffness, damping, -0.8, twist_breakpoints=twists, symmetric=symmetric)
    torque = simulate(driven(shaft, input=2, output=0.4), Inputs(TIME), "part.torque")["part.torque"]

    def read(twist, values):
        return np.interp(abs(twist) if symmetric else twist, twists, values)

    expected = [
        quad(read, 0, twist, (stiffness,), epsabs=1e-7, epsrel=0, limit=200)[0] + 1.6 * read(twist, damping)
        for twist in -0.8 + 1.6 * TIME
    ]
    np.testing.assert_allclose(torque, expected, atol=1e-3)


def test_load_follows_its_polynomial():
    speed = np.linspace(-3, 3, TIME.size)
    model = driven(blocks.ForceLoad(-5, 2, 0.4, threshold=0.5), flange=None)
    result = simulate(model, Inputs(TIME, {"flange.speed": speed}), "part.flange.force")
    expected = -5 * np.tanh(8 * speed) + 2 * speed + 0.4 * speed * abs(speed)
    np.testing.assert_allclose(result["part.flange.force"], expected, atol=1e-9)


def test_axle_loads_balance_the_moments_on_the_body():
    body = blocks.VehicleBody(1200, 0, grade=0.2, initial_speed=20, front_weight_share=0.6)
    model = Network({"push": blocks.ForceSource(4000), "body": body}, [("push.flange", "body.hub")])
    result = simulate(model, Inputs(TIME), ["body.front_axle_load", "body.rear_wheel_load"])
    front, rear = result["body.front_axle_load"], 2 * result["body.rear_wheel_load"]
    np.testing.assert_allclose(front + rear, 1200 * 9.80665 * np.cos(np.arctan(0.2)))
    # About the centre of mass, where gravity, drag and inertia all act.
    np.testing.assert_allclose(rear * 0.6 * 2.7 - front * 0.4 * 2.7, 4000 * 0.55)


def split_grip(differential):
    """The differential with 100 N·m on its driveshaft, and each axle held at a speed of its own."""
    parts = {"drive": blocks.TorqueSource(), "part": differential}
    parts |= {"slow": blocks.SpeedSource(10), "fast": blocks.SpeedSource(16)}
    joints = [("drive.shaft", "part.driveshaft"), ("part.axle1", "slow.shaft"), ("part.axle2", "fast.shaft")]
    return Network(parts, joints)


@pytest.mark.parametrize(("side", "sign"), [("left", 1), ("right", -1)])
def test_limited_slip_sends_torque_to_the_slower_axle(side, sign):
    undamped = dict.fromkeys(("driveshaft_damping", "axle1_damping", "axle2_damping"), 0)
    model = split_grip(blocks.LimitedSlipDifferential(viscous_coupling=2, crown_wheel_side=side, **undamped))
    for carrier, locking in ((400, 0.3), (-400, 0.15)):
        inputs = Inputs(TIME, {"drive.torque": sign * carrier / 4})
        result = simulate(model, inputs, ["part.axle1.torque", "part.axle2.torque"])
        slow, fast = -result["part.axle1.torque"][-1], -result["part.axle2.torque"][-1]
        assert slow + fast == pytest.approx(carrier)
        assert slow - fast == pytest.approx(50 + locking * 400 + 2 * 6)


def test_limited_slip_stays_locked_up_to_its_breakaway_torque():
    parts = {"part": blocks.LimitedSlipDifferential(drive_locking=0, coast_locking=0, breakaway_ratio=1.2)}
    parts["push"] = blocks.TorqueSource()
    model = Network(parts, [("push.shaft", "part.axle1"), ("part.axle2",), ("part.driveshaft",)])
    torque = 100 * TIME
    locked = simulate(model, Inputs(TIME, {"push.torque": torque}), "part.locked")["part.locked"]
    assert torque[np.argmin(locked)] == pytest.approx(1.2 * 50, abs=1.01)


def test_settling_energy_falls_with_the_square_of_the_step():
    parts = {"drive": blocks.TorqueSource(), "rotor": blocks.Inertia(1), "brake": blocks.Brake(2)}
    model = Network(parts, [("drive.shaft", "rotor.shaft", "brake.shaft")])
    time, term = np.linspace(0, 20, 2001), "brake.power.stored.settling"
    inputs = Inputs(time, {"drive.torque": 10 * np.sin(7 * time)})
    coarse, fine = (
        simulate(model, inputs, [], Settings(step=step), integrals=[term])[f"{term}.integral"][-1]
        for step in (2e-3, 5e-4)
    )
    assert coarse < 10 * fine < 0


def test_backlash_matches_an_adaptive_solver():
    parts = {"gap": blocks.Backlash(500, 1, play=0.2), "rotor": blocks.Inertia(0.5, initial_speed=3)}
    model = Network(parts, [("gap.input", "rotor.shaft"), ("gap.output", "ground")])
    result = simulate(model, Inputs(TIME), ["rotor.angle", "gap.flank"], Settings(step=1e-4))

    def rates(time, state):
        angle, speed = state
        side, spring = np.sign(angle), 500 * max(abs(angle) - 0.1, 0)
        return speed, -side * max(0, spring + min(spring, side * speed)) / 0.5

    angle = solve_ivp(rates, (0, 1), [0, 3], t_eval=TIME, rtol=1e-10, atol=1e-12, max_step=1e-3).y[0]
    np.testing.assert_allclose(result["rotor.angle"], angle, atol=1e-5)
    np.testing.assert_array_equal(result["gap.flank"], np.sign(angle) * (abs(angle) > 0.1))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: blocks.Gear(0), "ratio must not be zero"),
        (lambda: blocks.Gear(2, forward_drag=1), "needs an efficiency"),
        (lambda: blocks.PlanetarySet(0.5), "above 1"),
        (lambda: blocks.BearingFriction(2, static=1), "at least coulomb"),
        (lambda: blocks.BearingFriction(2, stribeck_speed=1), "needs a static"),
        (lambda: blocks.Backlash(100, play=-1), "play must be"),
        (lambda: blocks.NonlinearShaft([1, 2, 3], twist_breakpoints=[0, 1]), "one for each"),
        (lambda: blocks.NonlinearShaft([1, 2], twist_breakpoints=[-1, 1]), "symmetric=False"),
        (lambda: blocks.LimitedSlipDifferential(breakaway_ratio=0.9), "at least 1"),
        (lambda: blocks.MappedEngine(speed_breakpoints=[0, 100]), "torque_map has the shape"),
        (lambda: blocks.MappedEngine(fuel_map=np.ones((2, 10))), "together"),
        (lambda: blocks.ElectricMotor(efficiency=np.ones((2, 2))), "needs torque_breakpoints"),
        (lambda: blocks.Sensor(delay=-0.2), "delay must be"),
        (lambda: blocks.Ramps([2, 1], [0, 1], 1), "in order"),
        (lambda: blocks.ClutchPedal([1, 2], [2.5, 3]), "each bite time"),
        (lambda: blocks.ClutchPedal([1, 2], [1.5, 2.5, 3]), "bite_times needs"),
        (lambda: blocks.Shifter(downshift_speed=300), "must be below"),
    ],
)
def test_invalid_parameters_are_refused(build, words):
    with pytest.raises(InputError, match=words):
        build()
