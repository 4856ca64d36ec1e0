import numpy as np
import pytest
from scipy.interpolate import Akima1DInterpolator, interp1d

from jaxdrive import InputError, Inputs, Network, Settings, SimulationError, blocks, simulate
from jaxdrive.blocks import Tire
from tests.blocks.bench import assert_account_closes, assert_gradients_match, run

TIME = np.arange(3001) * 1e-3
OUTPUTS = [
    "axle.speed",
    "hub.speed",
    "traction_force",
    "rolling_force",
    "deflection",
    "gripping",
    "slip_speed",
    "slip",
]
SHARED = ("transferred.axle", "transferred.hub", "loss.road", "stored.kinetic")
RIGID = [f"power.{name}" for name in (*SHARED, "stored.settling")]
COMPLIANT = [f"power.{name}" for name in (*SHARED, "loss.damping", "stored.spring")]
# Up to 1200 N·m in 1.2 s, which spins the wheel, then off.
TORQUE = np.interp(TIME, [0, 1.2, 1.21], [0, 1200, 0])
SLIPS, FRICTIONS = np.array([0, 0.02, 0.06, 0.15, 0.6, 1]), np.array([0.89, 0.88, 0.8, 0.75, 0.7, 0.68])


def quarter_car(speed=5, **values):
    tire = Tire(**{"normal_load": 4000, "inertia": 1, "initially_gripping": True} | values)
    parts = {"part": tire, "drive": blocks.TorqueSource(), "body": blocks.Mass(400, initial_speed=speed)}
    return Network(parts, [["drive.shaft", "part.axle"], ["part.hub", "body.flange"]])


def on_drum(tire, wheel, hub, outputs, **signals):
    """Both speeds are prescribed, so each sample is an operating point."""
    parts = {"part": tire, "wheel": blocks.SpeedSource(), "belt": blocks.VelocitySource()}
    model = Network(parts, [["wheel.shaft", "part.axle"], ["part.hub", "belt.flange"]])
    values = {"wheel.speed": wheel, "belt.speed": hub} | {
        f"part.{key}": value for key, value in signals.items()
    }
    return run(model, Inputs(TIME[: len(wheel)], values), outputs)


@pytest.mark.parametrize(
    "values", [{}, {"stiffness": 1e6}, {"stiffness": 1e6, "friction_model": "table"}], ids=str
)
def test_grip_then_spin_then_grip(values):
    found = run(
        quarter_car(**values),
        Inputs(TIME, {"drive.torque": TORQUE}),
        OUTPUTS + (COMPLIANT if values else RIGID),
    )
    force, spinning = found["traction_force"], found["slip_speed"] > 1
    assert_account_closes(found)
    # Gripping, the road takes this share of the torque; the wheel takes the rest.
    share = 0.3 * 400 / (1 + 400 * 0.3**2)
    assert share * TORQUE[np.argmax(found["slip_speed"] > 0.05)] == pytest.approx(0.9 * 4000, rel=0.01)
    assert force.max() == pytest.approx(0.9 * 4000, rel=0.01)
    np.testing.assert_allclose(force[spinning], 0.7 * 4000)
    changes = TIME[np.flatnonzero(np.diff(found["gripping"][1:])) + 2]
    breakaway = 3600 / share / 1000
    # The slip is gone when the integral of r·T/I has been cancelled by that of μk·N·(r²/I + 1/m).
    regrip = breakaway + 0.3 * (500 * (1.2**2 - breakaway**2) + 6) / (2800 * (0.09 + 1 / 400))
    np.testing.assert_allclose(changes[:2], [breakaway, regrip], atol=0.006)
    assert found["gripping"][regrip + 0.05 < TIME].all()
    assert found["hub.speed"][-1] == pytest.approx(5 + share * 726 / 400, rel=1e-4)
    assert found["deflection"][1000] == pytest.approx(share * 1000 / 1e6 if values else 0, rel=0.01)


def test_a_compliant_tire_rings_as_a_spring_and_damper():
    model = quarter_car(stiffness=2e5, damping=100)
    found = run(model, Inputs(TIME[:200], {"drive.torque": 100}), ["deflection"], Settings(step=1e-4))
    mobility = 0.09 + 1 / 400
    decay = 100 * mobility / 2
    turn = np.sqrt(2e5 * mobility - decay**2) * TIME[:200]
    ringing = np.exp(-decay * TIME[:200]) * (np.cos(turn) + decay * TIME[1] / turn[1] * np.sin(turn))
    np.testing.assert_allclose(found["deflection"], 30 / (2e5 * mobility) * (1 - ringing), atol=1e-9)


@pytest.mark.parametrize(
    "values", [{"regrips_at_threshold": True}, {"stiffness": 1e6, "damping": 400}], ids=str
)
def test_grip_returns_under_the_threshold(values):
    model = quarter_car(initial_speed=40, initially_gripping=False, traction_threshold=1, **values)
    found = run(model, Inputs(TIME[:400] / 10, {"drive.torque": 0}), OUTPUTS, Settings(step=1e-4))
    caught = 50 + np.argmax(found["gripping"][50:] > 0)
    assert caught * 1e-4 == pytest.approx(6 / (2800 * 0.0925), abs=1e-3)
    assert found["slip_speed"][caught - 1] == pytest.approx(1, abs=0.03)
    assert abs(found["slip_speed"][caught + 20]) < 2e-3


@pytest.mark.parametrize(("gripping", "force"), [(True, 3200), (False, 2800)])
def test_the_initial_state_decides_a_force_between_the_two_limits(gripping, force):
    model = quarter_car(stiffness=1e6, initial_speed=8.2 / 0.3, initially_gripping=gripping)
    found = run(model, Inputs(TIME[:2], {"drive.torque": 0}), ["traction_force"])
    assert found["traction_force"][0] == pytest.approx(force)


@pytest.mark.parametrize(
    ("interpolation", "extrapolation", "slips"),
    [("linear", "linear", SLIPS), ("smooth", "nearest", SLIPS), ("linear", "nearest", SLIPS - 0.1)],
)
def test_the_table_is_read_at_the_slip_in_radians_per_second(interpolation, extrapolation, slips):
    table = {"slip_breakpoints": slips, "kinetic_friction_table": FRICTIONS}
    tire = Tire(**table, friction_model="table", interpolation=interpolation, extrapolation=extrapolation)
    slip = 20 * np.linspace(-1, 1, 200) ** 3
    found = on_drum(tire, 10 + slip, 3, ["traction_force"], normal_load=1000)
    point = abs(slip) if slips[0] == 0 else slip
    point = np.clip(point, slips[0], slips[-1]) if extrapolation == "nearest" else point
    curve = interp1d(slips, FRICTIONS, fill_value="extrapolate")
    curve = Akima1DInterpolator(slips, FRICTIONS, method="makima") if interpolation == "smooth" else curve
    expected, sliding = 1000 * np.sign(slip) * np.maximum(curve(point), 0), abs(slip) > 1e-3
    np.testing.assert_allclose(found["traction_force"][sliding], expected[sliding], atol=1e-6)


def test_a_table_that_may_not_be_left_fails_the_run():
    tire = Tire(friction_model="table", extrapolation="error", normal_load=1000)
    assert on_drum(tire, [0.5, -0.9], 0, ["traction_force"])["traction_force"][1] == pytest.approx(-700)
    with pytest.raises(SimulationError, match="left slip_breakpoints"):
        on_drum(tire, [0.5, 1.1], 0, ["traction_force"])


def test_friction_from_signals_and_the_load_threshold():
    signals = {
        "road_kinetic_friction": [0.6, 0.1, 0, 0.5, 0.5, 0.5],
        "normal_load": [100, 100, 100, 11, 9, -50],
    }
    arguments = Tire(friction_model="signal"), np.ones(6), 0, ["traction_force"]
    found = on_drum(*arguments, **signals, road_static_friction=0.6)
    np.testing.assert_allclose(found["traction_force"], [60, 10, 0, 5.5, 0, 0], atol=1e-9)
    with pytest.raises(SimulationError, match="static ≥ kinetic"):
        on_drum(*arguments, **signals, road_static_friction=0.55)
    with pytest.raises(InputError, match="only with friction_model"):
        on_drum(Tire(), *arguments[1:], **signals)


def test_j2452_forces_and_relative_slip():
    hub, load = np.array([1, 20, -20, 1e-4, 20]), [4000, 4000, 4000, 4000, -10]
    found = on_drum(Tire(rolling_resistance="j2452"), np.zeros(5), hub, OUTPUTS, normal_load=load)
    creeping = 250e3**-0.003 * 4000**0.97 * 0.0084 * np.tanh(0.4)
    np.testing.assert_allclose(found["rolling_force"], [27.583, 254.80, -254.80, creeping, 0], rtol=2e-5)
    np.testing.assert_allclose(found["slip"], [-1, -1, 1, -0.01, -1])


def test_constant_resistance_stops_a_coasting_car_without_chatter():
    model = quarter_car(0.3, rolling_resistance="constant", slip_output="absolute", normal_load=None)
    inputs = Inputs(TIME[::10], {"drive.torque": 0, "part.normal_load": 4000})
    found = run(model, inputs, [*OUTPUTS, *RIGID, "power.loss.rolling"])
    np.testing.assert_allclose(
        found["hub.speed"][:200], 0.3 - 60 / (400 + 1 / 0.09) * TIME[:2000:10], atol=1e-8
    )
    assert abs(found["hub.speed"][-1]) < 1e-12
    assert_account_closes(found)


def test_absolute_slip_is_in_radians_per_second():
    tire = Tire(slip_output="absolute", normal_load=0)
    np.testing.assert_allclose(on_drum(tire, [15, 0], 3, ["slip"])["slip"], [5, -10])
    assert (tire.output_units()["slip"], Tire().output_units()["slip"]) == ("rad/s", "1")


J2452 = [
    "pressure",
    "pressure_exponent",
    "load_exponent",
    "rolling_constant",
    "rolling_linear",
    "rolling_quadratic",
]
TABLE = ["slip_breakpoints", "kinetic_friction_table"]
SMOOTH = {"friction_model": "table", "interpolation": "smooth", "slip_breakpoints": (0.1, 3, 9, 20, 40, 50)}
SMOOTH |= {"kinetic_friction_table": FRICTIONS}


@pytest.mark.parametrize(
    ("values", "unused"),
    [
        ({"rolling_resistance": "constant"}, [*J2452, *TABLE, "damping"]),
        (
            {"rolling_resistance": "j2452", "stiffness": 1e6, **SMOOTH},
            ["rolling_coefficient", "kinetic_friction"],
        ),
    ],
    ids=["rigid", "compliant"],
)
def test_gradients_match_differences_from_grip_to_spin_and_back(values, unused):
    model = quarter_car(0.0002, **values)
    inputs = Inputs(TIME[:1700:10], {"drive.torque": TORQUE[:1700:10]})
    # The load threshold only switches, so nothing is continuous in it.
    assert_gradients_match(
        model,
        inputs,
        ["part.axle.speed", "part.hub.speed"],
        [*unused, "load_threshold", "traction_threshold"],
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"kinetic_friction": 0.9}, "must exceed kinetic_friction"),
        ({"friction_model": "table", "static_friction": 0.89}, "must exceed all"),
        ({"friction_model": "table", "slip_breakpoints": (0, 1)}, "has the shape"),
        (SMOOTH | {"slip_breakpoints": (0, 1), "kinetic_friction_table": (0.8, 0.7)}, "needs 3"),
        ({"stiffness": 0}, "stiffness must be positive"),
        ({"rolling_linear": 0}, "rolling_linear must be positive"),
    ],
)
def test_invalid_values_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        Tire(**values)


def test_a_wheel_needs_an_inertia_from_somewhere():
    with pytest.raises(InputError, match="has no inertia"):
        simulate(quarter_car(inertia=None), Inputs(TIME))


def test_a_rigid_tire_cannot_start_gripping_while_it_slips():
    inputs = Inputs(TIME[:2], {"drive.torque": 0})
    simulate(quarter_car(initial_speed=5.009 / 0.3), inputs)
    with pytest.raises(InputError, match=r"initial speed of 'part\.road'"):
        simulate(quarter_car(initial_speed=5.011 / 0.3), inputs)
