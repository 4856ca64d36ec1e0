"""How often a missing term is named first, its bias is flagged, and `--select-terms` recovers the truth.

    python -m benchmarks.missing_terms [--first-seed 1000] [--count 20] [--no-selection] [DEFECT...]

Each row is `--count` benches of tests/benches.py, cycling through two and three masses and two sensors and
one. An estimate is right if it is within four standard errors of the truth.
"""

import argparse
import tempfile
from collections import Counter

from jaxdrive import load_study
from tests.benches import CONDITIONS, MISSING_TERMS, write_bench

LAYOUTS = ((2, 2), (2, 1), (3, 2), (3, 1))  # The numbers of masses and of sensors.


def list_wrong_estimates(result, truth):
    estimates = result.parameters
    return [x for x in truth if not abs(estimates[x].value - truth[x]) <= 4 * estimates[x].stderr]


def score_bench(seed, defect, mass_count, sensor_count, is_guessed, selects):
    """Return whether each criterion holds, and the terms that were reported."""
    with tempfile.TemporaryDirectory() as directory:
        defects = [] if defect == "clean" else [defect]
        truth = write_bench(seed, directory, defects, mass_count, sensor_count, is_guessed)
        study = load_study(directory)
        result = study.fit()
        terms = [finding.term for finding in result.findings if finding.kind == "missing_term"]
        if defect not in MISSING_TERMS:
            is_right = not list_wrong_estimates(result, truth)
            return {"no term": not terms, "right": is_right, "good": result.verdict == "good"}, terms
        outcomes = {
            "named first": terms[:1] == [defect],
            "bias flagged": all(
                result.parameters[name].biased_by or result.to_dict()["parameters"][name]["stderr"] is None
                for name in list_wrong_estimates(result, truth)
            ),
        }
        if selects:
            outcomes["recovered"] = not list_wrong_estimates(study.fit(select_terms=True), truth)
        return outcomes, terms


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("defects", nargs="*", default=["clean", *MISSING_TERMS, *CONDITIONS])
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--guessed", action="store_true", help="start within a factor of two, not from 1")
    parser.add_argument("--no-selection", action="store_true")
    arguments = parser.parse_args()
    for defect in arguments.defects:
        totals = Counter()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
            mass_count, sensor_count = LAYOUTS[seed % len(LAYOUTS)]
            sensor_count = 2 if defect == "lag" else sensor_count  # The lag is in the second sensor.
            layout = seed, defect, mass_count, sensor_count
            outcomes, terms = score_bench(*layout, arguments.guessed, not arguments.no_selection)
            totals.update({name: int(holds) for name, holds in outcomes.items()})
            if failed := [name for name, holds in outcomes.items() if not holds]:
                print(f"    {layout} fails {failed}; reported {terms}", flush=True)
        counts = ", ".join(f"{name} {count}/{arguments.count}" for name, count in totals.items())
        print(f"{defect}: {counts}", flush=True)


if __name__ == "__main__":
    main()
