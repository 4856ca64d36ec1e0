"""How often a fit finds the truth from poor starts, and how often its intervals cover it.

python benchmarks/reliability.py starts [--count 25]
python benchmarks/reliability.py cars [--count 60]
python benchmarks/reliability.py coverage [--count 100]
python benchmarks/reliability.py optax
"""

import argparse
import sys
import time
from pathlib import Path

import jax
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from jaxdrive import fit
from tests import rigs


def starts(count):
    for factor in (2, 3):
        met = false_successes = 0
        for seed in range(count):
            result = rigs.study("launch", rigs.launch_start(1000 * factor + seed, factor)).fit()
            worst = max(rigs.used_allowance("launch", result.values).values())
            met, false_successes = met + (worst <= 1), false_successes + (worst > 1 and result.converged)
            if worst > 1:
                print(f"  seed {seed}: {worst:.3g} of an allowance, {result.verdict}", flush=True)
        print(
            f"Within a factor of {factor}: {met} of {count}; {false_successes} misses reported as converged"
        )


def cars(count):
    met = false_successes = 0
    for seed in range(count):
        true, logs = rigs.other_launch_car(3000 + seed)
        result = fit(**rigs.on_logs(rigs.study("launch"), logs))
        used = rigs.used_allowance("launch", result.values, true)
        told = {name: it for name, it in used.items() if np.isfinite(result.parameters[name].stderr)}
        worst = max(told, key=told.get, default=None)
        is_met = result.converged and worst is not None and told[worst] <= 1
        met, false_successes = met + is_met, false_successes + (result.verdict == "good" and not is_met)
        print(
            f"  seed {seed}: {result.verdict}, {result.search['attempts']} attempts, "
            f"{result.timing['fit_s']:.1f} s; {told.get(worst, np.nan):.3g} of the allowance of {worst}; "
            f"undetermined: {', '.join(sorted(used.keys() - told.keys())) or 'none'}",
            flush=True,
        )
    print(f"Other cars: {met} of {count}; {false_successes} misses reported as good")


def coverage(count):
    for rig, numbers in (("shuffle", (0, 1, 2)), ("launch", (0,))):
        study, true = rigs.study(rig), rigs.truth(rig)
        clean = {number: rigs.clean_log(rig, number) for number in numbers}
        for correlation in (0.0, 0.8):
            random, covered, failed = np.random.default_rng(1), {}, 0
            for _ in range(count):
                logs = {
                    number: rigs.with_noise(rig, log, random, correlation) for number, log in clean.items()
                }
                result = fit(**rigs.on_logs(study, logs))
                failed += not result.converged
                for name, it in result.parameters.items():
                    inside = (it.interval[0] <= true[name]) & (true[name] <= it.interval[1])
                    covered.setdefault(name, []).extend(np.ravel(inside)[np.isfinite(np.ravel(it.stderr))])
            overall = np.mean(np.concatenate(list(covered.values())))
            print(f"{rig}, correlation {correlation}: {overall:.1%} covered; {failed} of {count} fits failed")
            print("  " + ", ".join(f"{name} {sum(it)}/{len(it)}" for name, it in covered.items()), flush=True)


def optax(_):
    for rig in ("shuffle", "launch", "axle"):
        began, result = time.perf_counter(), rigs.study(rig).fit(optimizer="lbfgs")
        worst = max(rigs.used_allowance(rig, result.values).values())
        print(
            f"{rig}: {result.verdict}, {worst:.2f} of an allowance, {time.perf_counter() - began:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    measures = {"starts": (starts, 25), "cars": (cars, 60), "coverage": (coverage, 100), "optax": (optax, 1)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=measures)
    parser.add_argument("--count", type=int)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    measure, count = measures[arguments.what]
    measure(arguments.count or count)
