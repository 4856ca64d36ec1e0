"""Choose the learned law's settings on the fitted log alone: fit one half, and run freely over the other.

The choice is the first candidate, from plain to flexible, whose error is within 10 % of the least.
"""

import itertools
from pathlib import Path

import numpy as np

from jaxdrive.fitting import FitOptions, fit
from jaxdrive.studies import load_study

HALVES = (0, 12.42), (12.42, 24.84)
CORRECTIONS = (100, 10, 1)  # rad/s
CANDIDATES = list(itertools.product((0, 1), (0.03, 0.1, 0.3, 1.0), (4, 8), CORRECTIONS))


def held_out_error(study, correction, **changes):
    """In millimetres; infinite if either fit failed."""
    halves = [study.runs[0].model_copy(update={"window": window}) for window in HALVES]
    options, errors = FitOptions(correction=correction, restarts=0), []
    for fitted, other in itertools.permutations(halves):
        result = fit(**study.arguments | changes | {"runs": fitted}, validation=other, options=options)
        errors.append(result.validation["position"].rmse if result.converged else np.inf)
    return 1000 * np.sqrt(np.mean(np.square(errors)))


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    for correction in CORRECTIONS:
        error = held_out_error(load_study(folder.parent / "emps"), correction)
        print(f"physical, correction {correction}: {error:.2f} mm", flush=True)
    study, errors = load_study(folder), {}
    for features, prior, width, correction in CANDIDATES:
        shape = {"friction.features": features, "friction.hidden": [width], "friction.weights": None}
        free = study.free | {"weights": study.free["weights"].model_copy(update={"prior": prior})}
        label = f"features {features}, prior {prior}, hidden [{width}], correction {correction}"
        errors[label] = held_out_error(study, correction, model=study.model.replace(shape), free=free)
        print(f"{label}: {errors[label]:.2f} mm", flush=True)
    print("chosen:", next(label for label, error in errors.items() if error <= 1.1 * min(errors.values())))
