"""How much a designed manoeuvre narrows the worst relative interval on the shuffle rig, against a tip-in.

    python benchmarks/experiment_design.py [--refits 40] [--duration 6] [--seed 0]

Both are planned from the fit of the shuffle study, with the same length and limits. The tip-in is the best
single step, in time and height, that the same search finds. Each is then run on the true rig, by an exact
solution that shares no code with the simulator, and fitted alone from the study's start, on fresh noise each
time. The exit status is 1 unless both the reported intervals and the scatter of the values are halved.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import jaxdrive
from jaxdrive.design import Rig, design_manoeuvre
from tests.design import rigs


def confirm(test, seeds):
    """Print the relative intervals, and return the worst: predicted, refitted and by scatter."""
    truth = rigs.shuffle_truth()
    fits = [rigs.fit_shuffle({"log": rigs.shuffle_log(test.manoeuvre, seed)}) for seed in seeds]
    errors = np.array(
        [[np.ravel(it.values[name])[0] / true - 1 for name, true in truth.items()] for it in fits]
    )
    intervals = np.array([rigs.relative_intervals(it) for it in fits])
    reported, scatter = intervals.mean(axis=0), 1.96 * np.sqrt((errors**2).mean(axis=0))
    covered = (abs(errors) < intervals).mean(axis=0)
    print(f"{'':30}{'predicted':>11}{'refitted':>11}{'scatter':>11}{'covered':>11}")
    for name, *figures, share in zip(truth, test.relative.values(), reported, scatter, covered, strict=True):
        print(f"{name:30}" + "".join(f"{it:11.3%}" for it in figures) + f"{share:11.0%}")
    print(f"{sum(it.converged for it in fits)} of {len(fits)} fits converged.\n")
    return np.array([test.worst, reported.max(), scatter.max()])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--refits", type=int, default=40)
    parser.add_argument("--duration", type=float, default=6)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    rig, worst = Rig.of_fit(jaxdrive.load_study(rigs.SHUFFLE).fit(), alone=True), {}
    for number, shape in enumerate(("tip-in", "phases")):
        test = design_manoeuvre(
            rig, rigs.SHUFFLE_LIMITS, arguments.duration, shape=shape, seed=arguments.seed
        )
        print(
            shape,
            *(f"{name} {it.min():.4g} to {it.max():.4g}" for name, it in test.signals.items()),
            sep="; ",
        )
        worst[shape] = confirm(test, [(arguments.seed, number, i) for i in range(arguments.refits)])
    gains = worst["tip-in"] / worst["phases"]
    print("Narrower by {:.1f} as predicted, {:.1f} as refitted and {:.1f} by scatter.".format(*gains))
    return int(not (gains >= 2).all())


if __name__ == "__main__":
    sys.exit(main())
