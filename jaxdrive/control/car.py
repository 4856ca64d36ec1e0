"""A nonlinear car around an identified two-mass driveline."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdrive import blocks, sweeps
from jaxdrive.errors import InputError
from jaxdrive.network import Network

# Where each field of the two-mass driveline goes in the car.
CAR_FIELDS = {
    "flywheel_inertia": ("engine.inertia",),
    "ratio": ("gear.ratio",),
    "stiffness": ("shaft.stiffness",),
    "damping": ("shaft.damping",),
    "wheel_inertia": ("left.inertia", "right.inertia"),
    "radius": ("left.radius", "right.radius"),
    "mass": ("body.mass",),
}


def nonlinear_car(
    driveline: blocks.TwoMassDriveline,
    torque_lag: float,
    *,
    play: float = 0.03,
    efficiency: float = 0.95,
    engine_speed: float = 200.0,
) -> Network:
    """A front-wheel-drive car in gear, with what the two-mass model leaves out.

    That is a lag and limits on the engine's torque, gear losses, backlash, a differential, tires that can
    spin, load transfer and road load. Its input is `engine.torque_request`.

    Args:
        play: The whole backlash at wheel speed, in radians.
        engine_speed: At the start, in rad/s.
    """
    parts = {
        # To the driveline, any machine under torque control is this block.
        "engine": blocks.ElectricMotor(lag=torque_lag, initial_speed=engine_speed),
        "gear": blocks.Gear(1.0, efficiency),
        "shaft": blocks.Backlash(1.0, play=play),
        "differential": blocks.OpenDifferential(
            ratio=1.0, driveshaft_inertia=0.01, axle1_inertia=0.01, axle2_inertia=0.01
        ),
        "left": blocks.Tire(initially_gripping=True),
        "right": blocks.Tire(initially_gripping=True),
        "body": blocks.VehicleBody(),
    }
    joints = [
        ("engine.shaft", "gear.input"),
        ("gear.output", "shaft.input"),
        ("shaft.output", "differential.driveshaft"),
        ("differential.axle1", "left.axle"),
        ("differential.axle2", "right.axle"),
        ("body.hub", "left.hub", "right.hub"),
    ]
    wires = dict.fromkeys(("left.normal_load", "right.normal_load"), "body.front_wheel_load")
    values = {path: getattr(driveline, field) for field, paths in CAR_FIELDS.items() for path in paths}
    return Network(parts, joints, wires).replace(values)


def draw_cars(
    fit: Any, count: int, ranges: Mapping[str, Any] | None = None, *, block: str = "driveline", seed: int = 0
) -> dict[str, np.ndarray]:
    """Values for `count` nonlinear cars, by path, from the uncertainty of a fitted two-mass driveline.

    Args:
        fit: A `FitResult`, or what `load_result` read.
        ranges: For what the fit does not tell, such as `"shaft.play"`: (lowest, highest) or a distribution.
        block: The name of the driveline in the fitted model.
    """
    fit = fit if isinstance(fit, Mapping) else fit.to_dict()
    names = {
        path: name
        for name, found in fit["parameters"].items()
        for field, paths in CAR_FIELDS.items()
        for path in paths
        if f"{block}.{field}" in found["targets"]
    }
    if not names:
        raise InputError(
            f"The fit frees no parameter of a driveline named {block!r}. Give its name as block."
        )
    fitted = sweeps.from_fit(fit, count, names=dict.fromkeys(names.values()), seed=seed)
    others = sweeps.latin_hypercube(ranges, count, seed=seed) if ranges else {}
    return {path: fitted[name] for path, name in names.items()} | dict(others)
