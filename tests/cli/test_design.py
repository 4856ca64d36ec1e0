import shlex

import numpy as np
import polars
import pytest

import jaxdrive
from jaxdrive.cli import design, fit, main
from tests.design import rigs

STUDY = """
format = 1
runs = [{ log = "run.csv", initial = "model" }]
model = { file = "model.json" }
inputs = { "drive.torque" = "torque" }
measured = { speed = { output = "first.shaft.speed" } }

[free]
"first.inertia" = {}
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    for command in (design, fit):  # The tests keep their own JAX settings.
        monkeypatch.setattr(command, "prepare_jax", lambda: None)
    monkeypatch.chdir(tmp_path)
    jaxdrive.save_model(rigs.flywheels(), "model.json")
    log = rigs.flywheel_log(np.random.default_rng(0).normal(0, rigs.NOISE, 301))
    polars.DataFrame(log).write_csv("run.csv")
    (path := tmp_path / "my rig.toml").write_text(STUDY)
    return path


def test_a_fit_points_to_the_command_that_says_why_no_test_helps(study, capsys):
    study.write_text(STUDY + '"second.inertia" = {}')
    assert main(["fit", str(study), "--set", "first.inertia=0.3 kg*m^2"]) == 0
    command = capsys.readouterr().out.partition("determine the rest: jaxdrive ")[2].splitlines()[0]
    assert main([*shlex.split(command), "--trials", "60"]) == 0
    assert "No manoeuvre can tell first.inertia and second.inertia apart" in capsys.readouterr().out
    assert not list(study.parent.rglob("manoeuvre.csv"))


def test_the_written_manoeuvre_keeps_its_limits(study):
    limits = ["--limit", "drive.torque=-2:2 N*m:10 N*m/s", "--limit", "speed=:60 rpm"]
    assert main(["design", str(study), *limits, "--duration", "2 s", "--trials", "90", "--out", "out"]) == 0
    torque = jaxdrive.read_log("out/manoeuvre.csv")["drive.torque"]
    assert torque.time[-1] == pytest.approx(2) and 1.3 < abs(torque.values).max() <= 2
    assert abs(np.diff(torque.values)).max() <= 0.1 + 1e-9
    assert 4 < np.cumsum(torque.values[1:] + torque.values[:-1]).max() / 200 / rigs.INERTIA < 2.02 * np.pi


def test_a_bad_limit_names_the_study(study, capsys):
    assert main(["design", str(study), "--limit", "drive.torqe=0:1"]) == 2
    assert "my rig.toml: Unknown input" in capsys.readouterr().err
