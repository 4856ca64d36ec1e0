"""Write the tutorial's simulated log. SciPy solves it, so it owes nothing to jaxdrive."""

from pathlib import Path

import numpy as np
from scipy.signal import chirp, lsim

MOTOR_INERTIA, LOAD_INERTIA, MOTOR_DAMPING, LOAD_DAMPING = 0.015, 0.045, 0.004, 0.012
STIFFNESS, SHAFT_DAMPING = 160.0, 0.05

# The states are the shaft's twist and the two speeds.
shaft = np.array([STIFFNESS, SHAFT_DAMPING, -SHAFT_DAMPING])
rates = [
    [0, 1, -1],
    (-shaft - [0, MOTOR_DAMPING, 0]) / MOTOR_INERTIA,
    (shaft - [0, 0, LOAD_DAMPING]) / LOAD_INERTIA,
]
bench = (rates, [[0], [1 / MOTOR_INERTIA], [0]], np.eye(3)[1:], np.zeros((2, 1)))

time = np.arange(2001) * 0.002
torque = np.round(np.where(time < 2.5, 2.0, 0.0) + chirp(time, 1, time[-1], 40), 3)
noise = np.random.default_rng(0).normal(0, 0.5, (time.size, 2))
rpm = lsim(bench, torque, time)[1] * 30 / np.pi + noise
np.savetxt(
    Path(__file__).with_name("bench.csv"),
    np.column_stack([time, torque / 0.8, rpm]),
    fmt=["%.3f", "%.5g", "%.1f", "%.1f"],
    delimiter=",",
    header="Time [s],Current [A],Motor Speed [rpm],Load Speed [rpm]",
    comments="",
)
