"""The time that diagnostics add to a fit command with a warm cache.

    python -m benchmarks.diagnostics_time [--repeats 2] [--bench-count 4] [STUDY...]

Each command runs in a new process, which times its tests for missing terms, for wrong signs and units, and
for unstable estimates. The fastest run counts.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.missing_terms import LAYOUTS
from tests.benches import MISSING_TERMS, write_bench

COMMAND = """
import sys, time
from jaxdrive.cli import run_program
from jaxdrive.fitting import pipeline
from jaxdrive.fitting.predictor.stage import exact_stage

def add_timer(name):
    function = getattr(pipeline, name)
    def run_timed(*arguments):
        if name == "screen_sensor_scales":  # The first simulation loads what the search needs in any case.
            problem, start = arguments[0].problem, arguments[0].unknowns.start
            arguments[0].compute_residuals(start, exact_stage(problem, start))
        start_time, result = time.perf_counter(), function(*arguments)
        result = list(result) if name == "diagnose_stability" else result
        print("diagnostics:", time.perf_counter() - start_time)
        return result
    setattr(pipeline, name, run_timed)

for name in ("screen_sensor_scales", "detect_scale_faults", "detect_missing_terms", "diagnose_stability"):
    add_timer(name)
sys.exit(run_program() == 2)
"""


def measure_command(study):
    """Return the seconds of the whole command, and of its diagnostics."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-c", COMMAND, "fit", study, "--out", Path(directory) / "result"]
        start_time = time.perf_counter()
        lines = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).splitlines()
        seconds = time.perf_counter() - start_time
    return seconds, sum(float(line.split()[1]) for line in lines if line.startswith("diagnostics:"))


def report_share(name, study, repeat_count):
    measure_command(study)  # Fills the cache.
    total, diagnostics = min(measure_command(study) for _ in range(repeat_count))
    print(
        f"{name}: {total:.2f} s, of which diagnostics add {diagnostics / (total - diagnostics):.0%}",
        flush=True,
    )


def run_benchmark():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--bench-count", type=int, default=0, help="benches per missing term")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    for study in arguments.studies:
        report_share(Path(study).name, study, arguments.repeats)
    for index in range(arguments.bench_count * len(MISSING_TERMS)):
        term, seed = MISSING_TERMS[index // arguments.bench_count], arguments.first_seed + index
        mass_count, sensor_count = LAYOUTS[seed % len(LAYOUTS)]
        with tempfile.TemporaryDirectory() as directory:
            write_bench(seed, directory, [term], mass_count, 2 if term == "lag" else sensor_count)
            report_share(f"{term} {seed}", directory, arguments.repeats)


if __name__ == "__main__":
    run_benchmark()
