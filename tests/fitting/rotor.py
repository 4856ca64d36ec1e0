"""A damped rotor whose logs come from SciPy, not from our simulator."""

import numpy as np
from scipy.signal import lsim

from jaxdrive import Network, blocks, fit

INERTIA, DAMPING, NOISE = 0.5, 0.2, 0.02
INPUTS, MEASURED = {"drive.torque": "torque"}, {"rotor.shaft.speed": "speed"}
FREE = ["rotor.inertia", "rotor.damping"]


def model(**extra):
    parts = {"drive": blocks.TorqueSource(), "rotor": blocks.Inertia(1.0, damping=0.1), **extra}
    return Network(parts, [[f"{name}.shaft" for name in parts]])


def torque(time):
    return 2 + 3 * np.sin(1.3 * time) + 2 * np.sin(4.1 * time + 1)


def speed(time, inertia=INERTIA, late=0.0):
    """At any times within 0 to 10 s, from 5 rad/s. The torque acts `late`."""
    fine = np.linspace(-1, 11, 6001)
    system = ([[-DAMPING / inertia]], [[1 / inertia]], [[1]], [[0]])
    return np.interp(time, fine, lsim(system, torque(fine - late), fine + 1, X0=[5.0])[1])


def log(seed=0, **truth):
    time = np.arange(1000) / 100
    noise = NOISE * np.random.default_rng(seed).standard_normal(len(time))
    return {"time": time, "torque": torque(time), "speed": speed(time, **truth) + noise}


def fitted(runs=None, free=FREE, **keywords):
    given = {"model": model(), "inputs": INPUTS, "measured": MEASURED} | keywords
    return fit(runs=log() if runs is None else runs, free=free, **given)
