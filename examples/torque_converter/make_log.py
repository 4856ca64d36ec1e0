"""Write simulated_bench.csv with SciPy alone, so that the log shares no code with the block."""

from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

CAPACITY, STALL_RATIO, COUPLING_POINT = 0.0042, 2.2, 0.8
TIME = np.linspace(0, 12, 601)
TORQUE = np.interp(TIME, [0, 0.5, 1, 4, 4.5, 8, 8.5, 12], [40, 40, 180, 180, 30, 30, 120, 120])


def accelerations(time, speeds):
    engine, load = speeds
    taken = CAPACITY * (engine**2 - load**2)
    given = taken * np.interp(load / engine, [0, COUPLING_POINT], [STALL_RATIO, 1])
    return (np.interp(time, TIME, TORQUE) - taken) / 0.25, (given - 0.2 * load) / 3.0


if __name__ == "__main__":
    speeds = solve_ivp(accelerations, (0, 12), [90, 0], t_eval=TIME, rtol=1e-10, max_step=0.01).y
    speeds += np.random.default_rng(0).normal(0, 0.3, speeds.shape)
    table = np.column_stack([TIME, TORQUE, *speeds * 30 / np.pi])
    header = "time [s],torque [N*m],engine_speed [rpm],load_speed [rpm]"
    np.savetxt(
        Path(__file__).with_name("simulated_bench.csv"), table, "%.6g", ",", header=header, comments=""
    )
