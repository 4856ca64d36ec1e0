"""The launch rig's car and logs, for tests that need a whole drivetrain."""

import json
from pathlib import Path

import numpy as np

from jaxdrive import blocks
from jaxdrive.network import Network
from jaxdrive.simulation import Inputs

FOLDER = Path(__file__).parents[1] / "datasets" / "simulated" / "launch"
SPEEDS = ["gearbox.input.speed", "left.axle.speed", "right.axle.speed", "body.hub.speed"]
NOISE = np.array([3 * np.pi / 30, 0.05, 0.05, 0.05 / 3.6])


def truth():
    return json.loads((FOLDER / "truth.json").read_text())


def fields(values):
    """The rig's names as the model's: `tire` stands for both tires."""
    return {name.replace("tire", side): value for name, value in values.items() for side in ("left", "right")}


def car():
    """The car with its true parameters."""
    gearbox = blocks.AutomatedManualTransmission(
        control="external",
        gears=(0, 1, 2, 3, 4),
        ratios=(1, 3.5, 2.1, 1.4, 1),
        output_inertia=0.25,
        output_damping=0.003,
        efficiency=0.9,
        clutch_radius=0.11,
        clamp_force=8000,
        synchronisation_time=0.1,
        initial_gear=1,
        synchroniser_initially_locked=True,
        initial_input_speed=100,
    )
    differential = blocks.OpenDifferential(
        driveshaft_inertia=0.02,
        driveshaft_damping=0.002,
        axle1_inertia=0.05,
        axle2_inertia=0.05,
        axle1_damping=0.01,
        axle2_damping=0.01,
        efficiency=0.97,
    )
    parts = {
        "engine": blocks.TorqueSource(),
        "gearbox": gearbox,
        "shaft": blocks.Shaft(900, 2),
        "diff": differential,
        "left": blocks.Tire(normal_load=3900, inertia=1.1, initially_gripping=True),
        "right": blocks.Tire(normal_load=3300, inertia=1.1, initially_gripping=True),
        "body": blocks.VehicleBody(gravity=9.81),
    }
    joints = [
        ("engine.shaft", "gearbox.input"),
        ("gearbox.output", "shaft.input"),
        ("shaft.output", "diff.driveshaft"),
        ("diff.axle1", "left.axle"),
        ("diff.axle2", "right.axle"),
        ("body.hub", "left.hub", "right.hub"),
    ]
    return Network(parts, joints).replace(fields(truth()))


def log(number):
    """One run's inputs, and its measured speeds in SI."""
    table = np.loadtxt(FOLDER / f"run{number}.csv", delimiter=",", skiprows=1)
    names = ("engine.torque", "gearbox.clutch_command", "gearbox.gear")
    inputs = Inputs(table[:, 0], dict(zip(names, table[:, 1:4].T, strict=True)))
    return inputs, table[:, 4:] * [np.pi / 30, 1, 1, 1 / 3.6]
