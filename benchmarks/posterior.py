"""Whether the posterior's intervals agree with the fit's on the shuffle rig, under the same noise model.

    python benchmarks/posterior.py [--draws 2000] [--warm-up 300] [--seed 0]

It needs the extra `posterior`. One NUTS chain samples every parameter and starting state of the three runs.
The exit status is 1 if the width of any 95 % interval differs by more than 20 %.
"""

import argparse
import sys
from pathlib import Path

import blackjax
import jax
import numpy as np

import jaxdrive

STUDY = Path(__file__).parents[1] / "identification" / "shuffle"
ALLOWED = 0.2


def sample(posterior, draws, warm_up, seed):
    tuning_key, key = jax.random.split(jax.random.key(seed))
    adaptation = blackjax.window_adaptation(blackjax.nuts, posterior.log_density)
    (state, tuned), _ = adaptation.run(tuning_key, posterior.initial, num_steps=warm_up)
    sampler = blackjax.nuts(posterior.log_density, **tuned)

    def step(state, key):
        state, information = sampler.step(key, state)
        return state, (state.position, information.is_divergent)

    return jax.lax.scan(step, state, jax.random.split(key, draws))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--warm-up", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    result = jaxdrive.load_study(STUDY).fit()
    posterior = jaxdrive.Posterior(result)
    positions, divergent = sample(posterior, arguments.draws, arguments.warm_up, arguments.seed)
    effective = blackjax.diagnostics.effective_sample_size(positions[None])
    print(f"{len(positions)} draws, at least {effective.min():.0f} effective, {divergent.sum()} divergent")
    print(f"{'':30}{'fit ±':>11}{'posterior ±':>13}{'ratio':>8}{'shift in errors':>17}")
    ratios = []
    for name, draws in posterior.values(positions).items():
        estimate, ends = result.parameters[name], np.quantile(draws, [0.025, 0.975], axis=0)
        shifts = (np.mean(draws, axis=0) - estimate.value) / estimate.stderr
        for index in np.ndindex(np.shape(estimate.value)):
            fitted, sampled = ((upper - lower)[index] / 2 for lower, upper in (estimate.interval, ends))
            ratios.append(sampled / fitted)
            label = name + (str(list(index)) if index else "")
            print(f"{label:30}{fitted:11.3g}{sampled:13.3g}{ratios[-1]:8.3f}{shifts[index]:17.2f}")
    print(f"Largest difference: {abs(np.array(ratios) - 1).max():.1%}; allowed: {ALLOWED:.0%}")
    return int(not (abs(np.array(ratios) - 1) <= ALLOWED).all())


if __name__ == "__main__":
    sys.exit(main())
