"""Time every feature, beside its peer where there is one. It takes about half an hour.

python benchmarks/everything.py [PART...]

The studies of public data need JAXDRIVE_DATA or a network.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPTS = [
    "launch_fit",
    "lsoda_launch",
    "fleet",
    "car_gradient",
    "scaling",
    "reading",
    "drive_cycle",
    "exported_c",
    "anti_jerk",
    "experiment_design",
    "posterior",
]


def list_commands(directory):
    launch = ROOT / "identification" / "launch"
    yield "inspect launch log", ["inspect", ROOT / "datasets" / "simulated" / "launch" / "run1.csv"]
    for study in sorted(ROOT.glob("identification/*/study.toml")):
        if "[free" in study.read_text():
            yield f"fit {study.parent.name}", ["fit", study, "--out", directory / study.parent.name]
    fitted, log = directory / "launch", ROOT / "datasets" / "simulated" / "launch" / "run1.csv"
    yield "validate launch", ["validate", fitted, log, "--out", directory / "validation"]
    yield (
        "simulate launch",
        ["simulate", fitted, log, "--output", "vehicle_speed", "--out", directory / "run.csv"],
    )
    yield "compare launch", ["compare", fitted, fitted]
    for samples in (100, 10_000):
        yield (
            f"sweep launch, {samples}",
            ["sweep", launch, "--samples", str(samples), "--out", directory / "sweep"],
        )
    yield "export launch", ["export", directory / "launch", "--out", directory / "export"]


def time_commands():
    print(f"{'':24} empty cache [s]  warm [s]")
    with tempfile.TemporaryDirectory() as directory:
        for number, (name, arguments) in enumerate(list_commands(Path(directory))):
            environment, seconds = (
                os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{directory}/cache{number}"},
                [],
            )
            for _ in range(2):
                began = time.perf_counter()
                program = Path(sys.executable).with_name("jaxdrive")
                subprocess.run([program, *arguments], env=environment, stdout=subprocess.DEVNULL, check=True)
                seconds.append(time.perf_counter() - began)
            print(f"{name:24} {seconds[0]:15.1f}  {seconds[1]:8.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of commands, {', '.join(SCRIPTS)}")
    for part in parser.parse_args().parts or ["commands", *SCRIPTS]:
        print(f"\n== {part}", flush=True)
        if part == "commands":
            time_commands()
        else:
            subprocess.run([sys.executable, ROOT / "benchmarks" / f"{part}.py"], check=True)
