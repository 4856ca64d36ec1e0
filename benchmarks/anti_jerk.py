"""Anti-jerk design on the fitted shuffle rig, judged on cars that the tuning never saw.

    python benchmarks/anti_jerk.py [--draws 1000]

It exits with 1 unless every tuned car has at most half the jerk, is at most 100 ms later, and is stable.
"""

import argparse
import dataclasses
import sys
from pathlib import Path

import numpy as np

from jaxdrive import Inputs, linearize
from jaxdrive.control import TipIn, assess, close_loop, design_anti_jerk, draw_cars, nonlinear_car, tune
from jaxdrive.studies import load_study

FIRST_GEAR, TORQUE_LAG = 14.0, 0.04
# What the rig's logs cannot tell. These are assumed, and far wider than the fit's own uncertainty.
RANGES = {"body.mass": (1275, 1725), "shaft.play": (0.015, 0.045), "engine.lag": (0.03, 0.05)}
OTHER_STEPS = {"tip-out": TipIn(80, -20), "small tip-in": TipIn(-20, 10), "into the backlash": TipIn(80, 0)}


def show(label, found):
    ratio, delay = np.median(found.jerk_ratio), 1000 * np.median(found.delay)
    print(
        f"{label:<24} jerk ratio {ratio:.2f} (worst {found.jerk_ratio.max():.2f}), "
        f"delay {delay:.0f} ms (worst {1000 * found.delay.max():.0f}), stable {found.stable.sum()}",
        flush=True,
    )


def least_damping(loop, cars):
    """Of each car's closed loop, linearised under load. Its speed is left free, so that mode is left out."""
    run = Inputs([0.0, 1.0], {"anti_jerk.demand": 80.0})
    for values in zip(*cars.values(), strict=True):
        modes = linearize(loop.with_values(dict(zip(cars, values, strict=True))), run).modes
        yield min(mode.damping_ratio for mode in modes[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    count = parser.parse_args().draws

    fit = load_study(Path(__file__).parents[1] / "identification" / "shuffle").fit()
    driveline = dataclasses.replace(fit.model.blocks["driveline"], ratio=FIRST_GEAR)
    linear = close_loop(nonlinear_car(driveline, TORQUE_LAG), design_anti_jerk(driveline, TORQUE_LAG))
    tuned = tune(linear, draw_cars(fit, 16, RANGES, seed=0))
    print("feedback:", linear.get("anti_jerk.feedback"), "tuned:", tuned.get("anti_jerk.feedback"))

    cars = draw_cars(fit, count, RANGES, seed=1)
    show("linear design", assess(linear, cars))
    show("tuned", found := assess(tuned, cars))
    for label, test in OTHER_STEPS.items():
        show(f"tuned, {label}", assess(tuned, cars, test))
    damping = min(least_damping(tuned, cars))
    print(f"least damping ratio of any mode of any car: {damping:.2f}")
    return not (
        found.jerk_ratio.max() <= 0.5 and found.delay.max() <= 0.1 and found.stable.all() and damping > 0
    )


if __name__ == "__main__":
    sys.exit(main())
