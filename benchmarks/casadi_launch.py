"""The strongest peer for the launch rig: equations reduced by hand, CasADi, gcc -O3, two threads.

python benchmarks/casadi_launch.py [FOLDER] [START.json]

It fits the rig's twelve parameters and prints them, with its timings, as JSON. START.json maps their names to
starting values. `fleet` maps the same equations over many parameter samples. It imports nothing of jaxdrive.
"""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

import casadi as ca
import numpy as np

FOLDER = Path(__file__).parents[1] / "datasets" / "simulated" / "launch"
NOMINAL = {
    "gearbox.input_inertia": 0.20,
    "gearbox.input_damping": 0.03,
    "gearbox.kinetic_friction": 0.32,
    "gearbox.static_friction": 0.40,
    "gearbox.efficiency": 0.94,
    "shaft.stiffness": 900.0,
    "shaft.damping": 2.0,
    "tire.inertia": 1.1,
    "tire.kinetic_friction": 0.68,
    "tire.static_friction": 0.88,
    "body.rolling_coefficient": 0.012,
    "body.drag_area": 0.70,
}
RATIOS = np.array([3.5, 2.1, 1.4, 1.0])
NOISE = np.array([3 * np.pi / 30, 0.05, 0.05, 0.05 / 3.6])
# The state: engine and gearbox speeds, twist, both wheel speeds, the car's speed, and clutch pressure.
START = np.array([100.0, 0, 0, 0, 0, 0, 0])
MEASURED = [0, 3, 4, 5]
STEPS, STEP, THREADS = 5, 0.002, 2
STAGES = ((0.5, 0.4), (0.1, 0.4), (0.02, 0.1), (0.0, 0.0125))  # Correction gain and breakaway width.
COMPILED = {
    "jit": True,
    "cse": True,
    "compiler": "shell",
    "jit_options": {"flags": ["-O3", "-march=native", "-ffast-math"], "cleanup": False},
    "jit_cleanup": False,  # The files go with their temporary folder.
}


def read_run(folder, number):
    """A row for each sample interval: torque and clutch at both ends, ratio, and the speeds at its end."""
    log = np.loadtxt(Path(folder) / f"run{number}.csv", delimiter=",", skiprows=1)
    now, then = log[:-1], log[1:]
    ratio, speeds = RATIOS[now[:, 3].astype(int) - 1], then[:, 4:] * [np.pi / 30, 1, 1, 1 / 3.6]
    return np.column_stack([now[:, 1], then[:, 1], now[:, 2], then[:, 2], ratio, speeds])


def friction(holding, stopping, kinetic, static, width):
    sliding = static - (static - kinetic) * ca.fmin(ca.fabs(stopping) / (width * static + 1e-9), 1)
    forward = stopping > 0
    lower, upper = -ca.if_else(forward, static, sliding), ca.if_else(forward, sliding, static)
    return ca.fmin(ca.fmax(holding, lower), upper)


def rates(state, torque, command, ratio, parameters, width):
    inertia, drag, clutch_kinetic, clutch_static, efficiency, stiffness, damping = parameters[:7]
    tire_inertia, kinetic, static, rolling, drag_area = parameters[7:]
    engine, gearbox, twist, left, right, speed, pressure = state
    wheel_inertia, pinion = tire_inertia + 0.05, 2 * (left + right)
    shaft = stiffness * twist + damping * (gearbox - pinion)

    engine_free, gearbox_free = (torque - drag * engine) / inertia, -(shaft + 0.003 * gearbox) / 0.25
    slip = (engine - ratio * gearbox) / STEP
    need = engine_free - ratio * gearbox_free + slip
    passed = ca.if_else(need * gearbox >= 0, efficiency, 1 / efficiency)
    mobility = 1 / inertia + passed * ratio**2 / 0.25
    grip = 880 * pressure
    clutch = friction(need / mobility, slip / mobility, grip * clutch_kinetic, grip * clutch_static, width)

    drive = shaft - 0.002 * pinion
    final = ca.if_else(drive * pinion >= 0, 0.97, 1 / 0.97)
    share = 0.08 * final / (wheel_inertia + 0.16 * final)
    axle = 2 * final * drive * (1 - 2 * share) + 0.01 * share * (left + right)
    left_free, right_free = (axle - 0.01 * left) / wheel_inertia, (axle - 0.01 * right) / wheel_inertia
    body_free = -rolling * 9.81 * ca.tanh(40 * speed) - 0.6 * drag_area * speed * ca.fabs(speed) / 1500

    own, cross = 0.09 * (1 - share) / wheel_inertia + 1 / 1500, -0.09 * share / wheel_inertia + 1 / 1500
    left_slip, right_slip = (0.3 * left - speed) / STEP, (0.3 * right - speed) / STEP
    left_need, right_need = 0.3 * left_free - body_free + left_slip, 0.3 * right_free - body_free + right_slip
    left_law = (left_slip / own, 3900 * kinetic, 3900 * static, width)
    right_law = (right_slip / own, 3300 * kinetic, 3300 * static, width)
    right_force = friction((own * right_need - cross * left_need) / (own**2 - cross**2), *right_law)
    left_force = friction((left_need - cross * right_force) / own, *left_law)
    right_force = friction((right_need - cross * left_force) / own, *right_law)
    shared = share * (left_force + right_force)
    return ca.vertcat(
        engine_free - clutch / inertia,
        gearbox_free + passed * ratio * clutch / 0.25,
        gearbox - pinion,
        left_free - 0.3 * (left_force - shared) / wheel_inertia,
        right_free - 0.3 * (right_force - shared) / wheel_inertia,
        body_free + (left_force + right_force) / 1500,
        (command - pressure) / 0.02,
    )


def advance(state, row, parameters, width):
    """One sample interval, in Heun steps."""

    def field(point, fraction):
        torque, command = (row[i] + fraction * (row[i + 1] - row[i]) for i in (0, 2))
        return rates(ca.vertsplit(point), torque, command, row[4], ca.vertsplit(parameters), width)

    for number in range(STEPS):
        first = field(state, number / STEPS)
        state = state + STEP / 2 * (first + field(state + STEP * first, (number + 1) / STEPS))
    return ca.SX(state)


def compiled(arguments, result):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return ca.Function("f", arguments, [result], COMPILED)


def call(function, *arguments):
    """Through CasADi's buffers, which spare it the conversion of every array."""
    buffer, evaluate = function.buffer()
    arguments, result = (
        [np.ascontiguousarray(each).ravel() for each in arguments],
        np.empty(function.nnz_out(0)),
    )
    for number, argument in enumerate(arguments):
        buffer.set_arg(number, memoryview(argument))
    buffer.set_res(0, memoryview(result))
    evaluate()
    return result


def fleet(rows, samples):
    """A function from (samples, 12) parameters to each run's top speed, peak twist and final speed."""
    kept, row, parameters = ca.SX.sym("kept", 9), ca.SX.sym("row", 5), ca.SX.sym("parameters", 12)
    state = advance(kept[:7], row, parameters, STAGES[-1][1])
    peaks = ca.fmax(kept[7:], ca.fabs(state[[5, 2]]))
    run = compiled([kept, row, parameters], ca.vertcat(state, peaks)).fold(len(rows))
    own = ca.MX.sym("own", 12)
    outputs = run(np.append(START, [0, 0]), rows[:, :5].T, own)[[7, 8, 5]]
    mapped = ca.Function("run", [own], [outputs]).map(samples, "thread", THREADS)
    return lambda values: call(mapped, values).reshape(samples, 3)


def build(runs):
    """The corrected simulation of all runs, without and with its derivatives by the log parameters."""
    state, row, values = ca.SX.sym("state", 7), ca.SX.sym("row", 9), ca.SX.sym("values", 14)
    tangents = ca.SX.sym("tangents", 7, 12)
    parameters, gain, width = values[:12], values[12], values[13]
    moved = advance(state, row, parameters, width)
    moved[MEASURED] -= gain * (moved[MEASURED] - row[5:])
    carried = ca.jtimes(moved, ca.vertcat(state, parameters), ca.vertcat(tangents, ca.diag(parameters)))
    pairs = ((state, moved), (ca.vertcat(state, ca.vec(tangents)), ca.vertcat(moved, ca.vec(carried))))
    return [
        compiled([before, row, values], after).mapaccum(runs.shape[1]).map(len(runs), "thread", THREADS)
        for before, after in pairs
    ]


def fit(runs, start, simulate, linearise):
    """Levenberg-Marquardt in stages. Returns the parameters, the mean χ² and the number of Jacobians."""
    rows = runs.reshape(-1, 9)

    def speeds(function, logarithms, stage):
        state = np.pad(START, (0, function.size1_in(0) - len(START)))
        values = np.tile(np.r_[np.exp(logarithms), stage], len(rows))
        return call(function, np.tile(state, len(runs)), rows, values).reshape(len(rows), -1, 7)[
            ..., MEASURED
        ]

    def residuals(logarithms, stage):
        errors = ((speeds(simulate, logarithms, stage)[:, 0] - rows[:, 5:]) / NOISE / (1 - stage[0])).ravel()
        soft = 1 + (stage[0] > 0) * (errors / 5) ** 2
        return errors * soft**-0.25, soft**-1.25 * (soft + 1) / 2

    logarithms, jacobians = np.log(start), 0
    for stage in STAGES:
        if stage == STAGES[1]:  # Static friction starts again from just above kinetic.
            logarithms[[3, 9]] = logarithms[[2, 8]] + 0.16
        damping, (residual, slope) = 1e-2, residuals(logarithms, stage)
        for _ in range(15):
            tangents = speeds(linearise, logarithms, stage)[:, 1:] / NOISE / (1 - stage[0])
            jacobian, jacobians = tangents.swapaxes(1, 2).reshape(-1, 12) * slope[:, None], jacobians + 1
            normal, gradient = jacobian.T @ jacobian, jacobian.T @ residual
            scale = np.diag(np.diag(normal) + 1e-6 * np.trace(normal) / 12)
            for _ in range(12):
                step = -np.linalg.solve(normal + damping * scale, gradient)
                step *= min(1, 0.3 / abs(step).max())
                trial, trial_slope = residuals(logarithms + step, stage)
                if trial @ trial < residual @ residual:
                    break
                damping *= 5
            else:
                break
            settled = 1 - (trial @ trial) / (residual @ residual) < 1e-3
            logarithms, residual, slope, damping = logarithms + step, trial, trial_slope, damping / 5
            if settled:
                break
    return np.exp(logarithms), float(np.mean(residual**2)), jacobians


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("start", nargs="?", type=Path)
    arguments = parser.parse_args()
    start = NOMINAL | (json.loads(arguments.start.read_text()) if arguments.start else {})
    runs = np.stack([read_run(arguments.folder, number) for number in range(1, 5)])
    began = time.perf_counter()
    functions = build(runs)
    built = time.perf_counter()
    values, chi_squared, jacobians = fit(runs, [start[name] for name in NOMINAL], *functions)
    timings = {"compile_s": built - began, "fit_s": time.perf_counter() - built}
    parameters = dict(zip(NOMINAL, values, strict=True))
    print(json.dumps({"parameters": parameters, "chi2": chi_squared, "jacobians": jacobians, **timings}))


if __name__ == "__main__":
    main()
