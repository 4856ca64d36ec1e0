"""Exporting studies and fits."""

import json

import numpy as np
import pytest

from jaxdrive import InputError, export_model
from jaxdrive.cli import main
from jaxdrive.studies import load_study, save_result
from tests.export.c_runner import Instance, build

STUDY = """
format = 1
runs = ["run.csv"]
inputs = { "drive.torque" = "torque" }
measured = { speed = { output = "rotor.shaft.speed" } }
free = { "rotor.inertia" = {} }
settings = { step = 0.005, method = "heun" }

[model]
joints = [["drive.shaft", "rotor.shaft"]]
blocks.drive = { type = "TorqueSource", torque = 0 }
blocks.rotor = { type = "Inertia", inertia = 0.7 }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, time = tmp_path_factory.mktemp("study"), np.arange(300) * 0.01
    speed = 2 * np.sin(3 * time) / 0.5 + np.random.default_rng(0).normal(0, 0.01, time.size)
    table, header = (
        np.column_stack([time, 6 * np.cos(3 * time), speed]),
        "time [s],torque [N*m],speed [rad/s]",
    )
    np.savetxt(folder / "run.csv", table, delimiter=",", header=header, comments="")
    (folder / "study.toml").write_text(STUDY)
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return load_study(folder).fit(progress=False)


def exported(folder):
    assert '"heun"' in (folder / "model.c").read_text()
    assert "MODEL_INPUT_DRIVE_TORQUE" in (folder / "model.h").read_text()
    instance = Instance(build(folder / "model.c"))
    assert instance["step"] == 0.005
    return instance


def test_a_study_gives_its_model_inputs_and_settings(folder, tmp_path):
    assert main(["export", str(folder / "study.toml"), "--out", str(tmp_path), "--format", "c"]) == 0
    assert exported(tmp_path)["rotor.inertia"] == 0.7


def test_a_fit_gives_its_values_and_their_uncertainty(result, tmp_path):
    saved = save_result(result, tmp_path / "fit")
    assert main(["export", str(saved), "--out", str(tmp_path), "--format", "c,json"]) == 0
    assert exported(tmp_path)["rotor.inertia"] == result.values["rotor.inertia"] == pytest.approx(0.5, 0.01)
    text = (tmp_path / "model_parameters.json").read_text()
    assert json.loads(text)["fit"]["parameters"]["rotor.inertia"]["stderr"] > 0
    assert export_model(result, tmp_path / "python", "json")[0].read_text() == text


def test_a_failed_fit_exports_only_as_its_bare_model(result, tmp_path):
    saved = save_result(result, tmp_path / "fit")
    (saved / "result.json").write_text(json.dumps(result.to_dict() | {"converged": False}))
    with pytest.raises(InputError, match="did not converge"):
        export_model(saved, tmp_path, "json")
    assert export_model(saved / "model.json", tmp_path, "json")[0].exists()
