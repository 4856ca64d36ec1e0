"""Small rigs whose logs come from equations written out here, not from the simulator."""

import functools
import json
from pathlib import Path

import numpy as np
from scipy import integrate, signal

import jaxdrive
from jaxdrive import Network, Run, Sensor, blocks
from jaxdrive.design import Limit

ROOT = Path(__file__).parents[2]
SHUFFLE = ROOT / "identification" / "shuffle"
TORQUE = "driveline.engine_torque"
# The torques of the rig's own tip-ins, and the speeds that its engine can run at.
SHUFFLE_LIMITS = {
    TORQUE: Limit(-30, 100, 2000),
    "engine_speed": Limit("1000 rpm", "6000 rpm"),
    "wheel_speed": Limit(0, 50),
}
INERTIA, NOISE = 0.5, 0.1


def shuffle_truth():
    """Of the first run."""
    truth = json.loads((ROOT / "datasets" / "simulated" / "shuffle" / "truth.json").read_text())
    return truth | {"load_torque": truth["load_torque"][0]}


def fit_shuffle(run):
    """The shuffle study on one run in first gear."""
    arguments = jaxdrive.load_study(SHUFFLE).arguments
    return jaxdrive.fit(**arguments | {"runs": arguments["runs"][0].model_copy(update=run)})


@functools.cache
def short_shuffle_fit():
    return fit_shuffle({"window": (0, 3.8)})


def shuffle_log(manoeuvre, seed):
    """What the first-gear rig would log, with fresh noise."""
    flywheel, stiffness, damping, load, delay = shuffle_truth().values()
    ratio, vehicle, time, torque = 14, 2 * 1.1 + 1500 * 0.3**2, manoeuvre.time, manoeuvre.values[TORQUE]
    shaft = np.array([stiffness, damping / ratio, -damping])  # By twist, engine speed and wheel speed.
    dynamics = [[0, 1 / ratio, -1], -shaft / (ratio * flywheel), shaft / vehicle]
    system = (dynamics, [[0, 0], [1 / flywheel, 0], [0, -1 / vehicle]], np.eye(3), np.zeros((3, 2)))
    acceleration = (ratio * torque[0] - load) / (vehicle + flywheel * ratio**2)
    start = [(load + vehicle * acceleration) / stiffness, 170, 170 / ratio]
    fine = np.linspace(0, time[-1], 10 * len(time) - 9)
    states = signal.lsim(system, np.c_[np.interp(fine, time, torque), load + 0 * fine], fine, start)[1]
    noise = np.random.default_rng(seed).normal(size=(2, len(time)))
    return {
        "time": time,
        "engine_torque": torque,
        "engine_speed": states[::10, 1] + np.pi / 10 * noise[0],
        "wheel_speed": np.interp(time - delay, fine, states[:, 2]) + 0.02 * noise[1],
    }


def relative_intervals(result):
    """Half of each 95 % interval over its value."""
    return np.array([np.ravel(1.96 * it.stderr / abs(it.value))[0] for it in result.parameters.values()])


def flywheels():
    """Two inertias on one rigid shaft, which add up to INERTIA."""
    parts = {
        "drive": blocks.TorqueSource(),
        "first": blocks.Inertia(INERTIA - 0.1, initial_speed=0.0),
        "second": blocks.Inertia(0.1),
    }
    return Network(parts, [[f"{name}.shaft" for name in parts]])


def flywheel_log(noise, torque_noise=0.0):
    """`noise` has an entry for each sample."""
    time = np.arange(len(noise)) / 100
    torque = np.sin(3 * time) + 0.3
    speed = integrate.cumulative_trapezoid(torque, time, initial=0) / INERTIA
    return {"time": time, "torque": torque + torque_noise, "speed": speed + noise}


def fit_flywheel(log, free, noise=None):
    sensors = {"speed": Sensor(output="first.shaft.speed", noise=noise)}
    return jaxdrive.fit(flywheels(), Run(log=log, initial="model"), {"drive.torque": "torque"}, sensors, free)
