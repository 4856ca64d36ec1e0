"""The three simulated rigs: their studies, their true values and the errors allowed."""

import json
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from jaxdrive import Inputs, Settings, load_study, read_log, simulate

ROOT = Path(__file__).parents[1]
PERCENT_ALLOWED = {
    "launch": {
        "gearbox.input_inertia": 0.5,
        "gearbox.input_damping": 0.5,
        "gearbox.kinetic_friction": 0.5,
        "gearbox.static_friction": 1.5,
        "gearbox.efficiency": 0.2,
        "shaft.stiffness": 0.5,
        "shaft.damping": 1.5,
        "tire.inertia": 1.5,
        "tire.kinetic_friction": 0.5,
        "tire.static_friction": 1.5,
        "body.rolling_coefficient": 1,
        "body.drag_area": 1,
    },
    "axle": {f"diff.{part}_inertia": 0.5 for part in ("driveshaft", "axle1", "axle2")}
    | {f"diff.{part}_damping": 4 for part in ("driveshaft", "axle1", "axle2")},
    "shuffle": {
        "driveline.flywheel_inertia": 0.5,
        "driveline.stiffness": 0.5,
        "driveline.damping": 1.5,
        "load_torque": 1,
    },
}
NOISE = {
    "launch": {
        "engine_speed": 3 * np.pi / 30,
        "left_wheel_speed": 0.05,
        "right_wheel_speed": 0.05,
        "vehicle_speed": 0.05 / 3.6,
    },
    "shuffle": {"engine_speed": 3 * np.pi / 30, "wheel_speed": 0.02},
}


def study(rig, starts=None):
    return load_study(ROOT / "identification" / rig, overrides=starts)


def truth(rig):
    return json.loads((ROOT / "datasets" / "simulated" / rig / "truth.json").read_text())


def used_allowance(rig, values, true=None):
    """Each error over the error allowed."""
    true = true or truth(rig)
    errors = {name: np.asarray(value) - true[name] for name, value in values.items()}
    allowed = PERCENT_ALLOWED[rig]
    used = {
        name: np.max(abs(errors[name] / true[name])) * 100 / allowed[name]
        for name in allowed
        if name in errors
    }
    if rig == "shuffle":
        used["wheel_speed.delay"] = abs(errors["wheel_speed.delay"]) / 1e-3
    if rig == "axle":
        cells = errors["diff.efficiency"]
        used["diff.efficiency"] = max(np.sqrt(np.mean(cells**2)) / 0.0006, abs(cells).max() / 0.003)
    return used


def launch_start(seed, factor):
    """Log-uniform within `factor` of the truth, but for efficiency and the static frictions."""
    random = np.random.default_rng(seed)
    start = {name: value * factor ** random.uniform(-1, 1) for name, value in truth("launch").items()}
    start["gearbox.efficiency"] = random.uniform(0.85, 0.99)
    for part in ("gearbox", "tire"):
        start[f"{part}.static_friction"] = start[f"{part}.kinetic_friction"] * random.uniform(1.02, 1.5)
    return start


def other_launch_car(seed):
    """True values within a factor of 1.2 of the study's guesses, and the four logs of that car."""
    random, own = np.random.default_rng(seed), study("launch")
    true = {
        name: float(own.model.get(free.targets[0])) * 1.2 ** random.uniform(-1, 1)
        for name, free in own.free.items()
    }
    true["gearbox.efficiency"] = random.uniform(0.9, 0.97)
    for part in ("gearbox", "tire"):
        true[f"{part}.static_friction"] = true[f"{part}.kinetic_friction"] * random.uniform(1.1, 1.4)
    return true, {run: with_noise("launch", clean_log("launch", run, true), random) for run in range(4)}


def columns(run):
    """A run's log as a dictionary of arrays, with units in the names."""
    log = read_log(run.log)
    return {"time": next(iter(log.values())).time} | {
        f"{name} [{it.unit}]": it.values.copy() for name, it in log.items()
    }


def clean_log(rig, number, true=None):
    """One run's inputs, and the true model's speeds without noise, from a much finer step than a fit's."""
    own, true = study(rig), true or truth(rig)
    run = own.runs[number]
    model, inputs = own.inputs(run.log.stem)
    values = {
        target: true[name][number] if free.per_run else true[name]
        for name, free in own.free.items()
        for target in free.targets
        if not target.endswith(".delay")
    }
    if rig == "shuffle":
        values["driveline.initial_wheel_speed"] = 12.0
    time = inputs.time[0] + np.arange(10 * len(inputs.time) - 9) / 1000
    fine = {
        name: np.repeat(value, 10)[: len(time)]
        if name in inputs.held
        else np.interp(time, inputs.time, value)
        for name, value in inputs.values.items()
    }
    outputs = {name: sensor.output for name, sensor in own.content.measured.items()}
    settings = Settings(step=1e-4, breakaway_width=0.001)
    result = simulate(model.replace(values), Inputs(time, fine, inputs.held), outputs, settings)
    speeds = {
        name: np.interp(inputs.time - true.get(f"{name}.delay", 0), time, result[name]) for name in outputs
    }
    return (
        {"time": inputs.time}
        | {link.channel: inputs.values[name] for name, link in own.content.inputs.items()}
        | speeds
    )


def with_noise(rig, log, random, correlation=0.0):
    """Fresh noise on each speed, in which neighbouring samples have the given correlation."""
    noisy = dict(log)
    for name, deviation in NOISE[rig].items():
        white = random.standard_normal(len(log[name]) + 200)
        noisy[name] = (
            log[name] + deviation * lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], white)[200:]
        )
    return noisy


def on_logs(own, logs):
    """The arguments of `fit` for a study, with other logs in place of its own, by run number."""
    runs = [own.runs[number].model_copy(update={"log": log}) for number, log in logs.items()]
    return own.arguments | {"runs": runs}
