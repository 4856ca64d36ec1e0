"""Every entry of every parameter of the rig blocks, against central differences."""

import numpy as np
import pytest

from jaxdrive import Inputs, Network, Settings, blocks
from tests.blocks.bench import assert_gradients_match

TIME = np.linspace(0, 1, 51)
SETTINGS = Settings(step=2e-3, method="heun")
LOSSES = {"efficiency": 0.8, "forward_drag": 0.3, "backward_drag": 0.5}
SMALL_MAP = {
    "torque_map": [[-3, -4, -6], [9, 14, 11]],
    "throttle_breakpoints": [0.05, 0.95],
    "speed_breakpoints": [1, 4, 9],
    "idle_speed": 3,
    "idle_band": 4,
    "initial_speed": 0.5,
    "fuel_energy": 100,
}
SMALL_MOTOR = {"peak_torque": 8, "peak_power": 30, "maximum_speed": 9, "fade_speed": 3, "initial_speed": 1.2}
SWING, PEDAL = np.sin(6 * TIME + 0.2), 0.5 - 0.6 * np.cos(7 * TIME + 0.1)


def case(block, outputs=(), unused=(), **signals):
    return pytest.param(block, outputs, unused, signals, id=type(block).__name__)


CASES = [
    case(blocks.Gear(-2, **LOSSES)),
    case(blocks.FreeHousingGear(3, **LOSSES)),
    case(blocks.PlanetarySet(2, **LOSSES)),
    case(blocks.RollingWheel(0.4, 0.2)),
    case(blocks.Clutch(4, 6, command=0.9)),
    case(blocks.Freewheel(2, 4, command=0.9)),
    case(blocks.Backlash(200, 0.5, 0.02, play=0.1)),
    case(blocks.NonlinearShaft([40, 90, 60], [0.2, 0.6, 0.3], 0.01, twist_breakpoints=[0.02, 0.05, 0.1])),
    case(blocks.BearingFriction(3, 0.2, 5, 0.5, stribeck_exponent=1.5)),
    case(blocks.TorqueLoad(1, 0.3, 0.1, threshold=0.5)),
    case(blocks.Inertia(0.3, 0.1, 1, 0.2), ["angle"]),
    case(
        blocks.VehicleBody(2, 0.1, 0.3, initial_speed=0.5, grade=0.1),
        ["front_wheel_load", "position"],
    ),
    case(
        blocks.LimitedSlipDifferential(
            ratio=2, efficiency=0.9, preload=4, viscous_coupling=0.3, breakaway_ratio=1.3
        ),
        unused=("torque_breakpoints", "speed_breakpoints", "temperature_breakpoints", "ambient_temperature"),
    ),
    case(blocks.MappedEngine(**SMALL_MAP), ["fuel"], throttle=PEDAL),
    case(
        blocks.MappedEngine(**SMALL_MAP, fuel_map=[[0.1, 0.2, 0.3], [1, 3, 6]], torque_breakpoints=[-2, 10]),
        ["fuel"],
        ("indicated_efficiency", "fuel_energy"),
        throttle=PEDAL,
    ),
    case(
        blocks.ElectricMotor(
            **SMALL_MOTOR,
            efficiency=[[0.7, 0.8], [0.75, 0.9]],
            torque_breakpoints=[1, 7],
            speed_breakpoints=[1, 8],
            copper_loss=0.1,
        ),
        ["energy"],
        torque_request=12 * SWING,
    ),
    case(blocks.Sensor(2, 1, 0.05, 0.033), ["reading"], input=SWING),
    case(blocks.Ramps([0.11, 0.53], [2, -1], [7, 11], initial_value=0.3), ["value"]),
    case(blocks.ClutchPedal([0.05, 0.51], [0.21, 0.71], [4.3, 5], 9.1, initial_value=0.9), ["value"]),
    case(
        blocks.Driver(),
        ["throttle", "brake"],
        target_speed=np.interp(TIME, [0, 0.5, 0.8], [1, 1.5, 0]),
        speed=PEDAL / 2,
    ),
    case(
        blocks.Shifter(hold_time=0.051, opening_time=0.051, open_time=0.031, closing_time=0.071),
        ["clutch", "throttle"],
        pedal=0.9 + 0 * TIME,
        engine_speed=np.interp(TIME, [0, 0.1, 0.3, 0.7, 1], [100, 170, 400, 150, 110]),
        disc_speed=np.interp(TIME, [0, 0.3, 0.5, 1], [101, 450, 400, 100]),
    ),
]


@pytest.mark.parametrize(("block", "outputs", "unused", "signals"), CASES)
def test_gradients_match_differences(block, outputs, unused, signals):
    """Each port has an inertia and a swinging torque of its own, so contacts stick, slip and reverse."""
    parts, joints = {"part": block}, []
    values = {f"part.{name}": samples for name, samples in signals.items()}
    names = [f"part.{name}" for name in outputs]
    for number, (port, motion) in enumerate(block.ports.items()):
        turning = motion == blocks.ROTATION
        parts[port] = blocks.Inertia(0.4) if turning else blocks.Mass(2)
        parts[f"{port}_source"] = blocks.TorqueSource() if turning else blocks.ForceSource()
        end, effort = ("shaft", "torque") if turning else ("flange", "force")
        joints.append((f"part.{port}", f"{port}.{end}", f"{port}_source.{end}"))
        values[f"{port}_source.{effort}"] = (-1) ** number * 11 * np.sin((7 + 4 * number) * TIME + 0.01)
        names.append(f"part.{port}.speed")
    assert_gradients_match(Network(parts, joints), Inputs(TIME, values), names, unused, SETTINGS)
