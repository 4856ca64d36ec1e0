"""The example package, built and installed as a user's would be, then used through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaxdrive import InputError
from jaxdrive.cli import main
from jaxdrive.storage import block_type
from jaxdrive.studies import load_study
from tests.export.c_runner import Instance, build

FOLDER = Path(__file__).parents[2] / "examples" / "torque_converter"
TRUTH = {"capacity": 0.0042, "stall_ratio": 2.2, "coupling_point": 0.8}


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("packages")
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--target", target]
    subprocess.run([*install, "--offline", "--no-cache", "--no-build-isolation", FOLDER], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(target)
        yield
    sys.modules.pop("torque_converter", None)


def jaxdrive(*arguments):
    assert main(list(map(str, arguments))) == 0


def test_it_is_fitted_swept_and_exported(tmp_path, monkeypatch):
    for command in ("fit", "sweep"):  # It would change this process's settings.
        monkeypatch.setattr(f"jaxdrive.cli.{command}.prepare_jax", lambda: None)
    jaxdrive("fit", FOLDER / "study.toml", "--out", tmp_path)
    found = json.loads((tmp_path / "result.json").read_text())["parameters"]
    for name, value in TRUTH.items():
        assert found[f"converter.{name}"]["value"] == pytest.approx(value, rel=0.005)

    jaxdrive("sweep", FOLDER / "study.toml", "--samples", 8, "--out", tmp_path)
    table = pl.read_csv(tmp_path / "sweep.csv")
    assert table["status"].to_list() == ["ok"] * 8
    assert (table["heat"] < 0).all()

    # The exported code, given a sample's values, must find what the sweep found.
    jaxdrive("export", tmp_path, "--out", tmp_path / "export", "--format", "c")
    instance = Instance(build(tmp_path / "export" / "model.c"))
    for name in ("converter.capacity", "converter.stall_ratio"):
        instance[name] = table[name][0]
    instance["converter.coupling_point"] = 0.85
    speed = instance.run(load_study(FOLDER).inputs()[1], ["load.shaft.speed"])["load.shaft.speed"]
    assert speed[-1] == pytest.approx(table["final_speed"][0], rel=1e-4)


def test_it_gives_no_energy_in_any_quadrant_and_refuses_values_that_would():
    class Speeds(dict):
        speed = dict.__getitem__

    kind, random = block_type("TorqueConverter"), np.random.default_rng(0)
    now = Speeds(impeller=random.normal(0, 200, 5000), turbine=random.normal(0, 200, 5000))
    assert kind(stall_ratio=3.0, coupling_point=0.888).power(now).losses["fluid"].max() <= 0
    with pytest.raises(InputError, match="efficiency would pass 1"):
        kind(stall_ratio=3.0, coupling_point=0.89)
