"""The launch fit beside compiled CasADi, from the same starts within a factor of two.

python benchmarks/launch_fit.py [--starts 5]

Every figure comes from a whole command in a process of its own. jaxdrive's also writes its report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests import rigs  # noqa: E402


def timed(command, **variables):
    began = time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
    return time.perf_counter() - began, done.stdout


def row(seconds, timing, values):
    return seconds, timing["compile_s"], timing["fit_s"], max(rigs.used_allowance("launch", values).values())


def measure(start, folder):
    (folder / "start.json").write_text(json.dumps(start))
    logs = ROOT / "datasets" / "simulated" / "launch"
    seconds, text = timed(
        [sys.executable, ROOT / "benchmarks" / "casadi_launch.py", logs, folder / "start.json"]
    )
    yield "CasADi", row(seconds, json.loads(text), json.loads(text)["parameters"])
    command = [
        Path(sys.executable).with_name("jaxdrive"),
        "fit",
        ROOT / "identification" / "launch",
        "--out",
        folder,
    ]
    command += [f"--set={name}={value}" for name, value in start.items()]
    for cache in ("empty", "warm"):
        seconds, _ = timed(command, JAX_COMPILATION_CACHE_DIR=str(folder / "cache"))
        result = json.loads((folder / "result.json").read_text())
        values = {name: it["value"] for name, it in result["parameters"].items()}
        yield f"jaxdrive, {cache} cache", row(seconds, result["timing"], values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=5)
    rows = {}
    for seed in range(parser.parse_args().starts):
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in measure(rigs.launch_start(500 + seed, 2), Path(folder)):
                rows.setdefault(name, []).append(figures)
    print(f"JAX {jax.__version__}; medians in seconds\n{'':22} command  compile  search  within allowances")
    for name, figures in rows.items():
        whole, compiling, search, _ = np.median(figures, axis=0)
        met = sum(it[-1] <= 1 for it in figures)
        print(f"{name:22} {whole:7.2f}  {compiling:7.2f}  {search:6.2f}  {met} of {len(figures)}")


if __name__ == "__main__":
    main()
