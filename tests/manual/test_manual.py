"""Every notebook and every example in the manual runs, and the site builds."""

import argparse
import ast
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import fmpy.validation
import nbclient
import nbformat
import pytest

from jaxdrive import load_result

pytestmark = pytest.mark.manual

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "datasets/README.md", *ROOT.glob("docs/**/*.md")])
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
TUTORIAL = ROOT / "docs/tutorial.md"
FENCE = re.compile(r"^```(?P<language>\w*)\n(?P<code>.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ |    )(?:jaxdrive|python3? run\.py) (?!test)(\w+ .*)$", re.MULTILINE)
LONGEST = 1800  # Seconds; only so that a hang ends.


def name(path):
    return path.relative_to(ROOT).as_posix()


def fenced(page, language):
    return [block for block in FENCE.finditer(page.read_text("utf-8")) if block["language"] == language]


def run(command, folder=ROOT):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=LONGEST)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _tidy_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    if data := os.environ.get("JAXDRIVE_DATA"):
        monkeypatch.setenv("JAXDRIVE_DATA", str(Path(data).resolve()))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_a_notebook_is_stored_clean_and_draws_its_figures(path, outside_data):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "Clear the outputs before committing."
    need_public_data(path, outside_data)
    nbclient.execute(notebook, cwd=path.parent, timeout=LONGEST)
    shown = [kind for cell in cells for output in cell.outputs for kind in output.get("data", ())]
    assert shown.count("application/vnd.plotly.v1+json") >= 2


def need_public_data(path, outside_data):
    """So that no example downloads anything."""
    for dataset in re.findall(r'fetch\(\\?"(\w+)', path.read_text("utf-8")):
        outside_data(f"measured/{dataset}")


@pytest.mark.parametrize("page", [page for page in PAGES if fenced(page, "python")], ids=name)
def test_the_python_of_a_page_runs(page, tmp_path, outside_data):
    need_public_data(page, outside_data)
    # Blank lines stand for the prose, so that a traceback has the page's line numbers.
    script = ""
    for block in fenced(page, "python"):
        line = block.string.count("\n", 0, block.start("code"))
        script += "\n" * (line - script.count("\n")) + block["code"]
    path = tmp_path / f"{page.stem}_page.py"
    path.write_text(script, "utf-8")
    # A process of its own, as a reader would have: pages change JAX's settings, and so do these tests.
    run([sys.executable, path])


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_commands_and_toml_of_a_page_parse(page):
    for block in fenced(page, "toml"):
        assert tomllib.loads(block["code"])
    for line in COMMAND.findall(page.read_text("utf-8").replace("\\\n", "")):
        if "[--" not in line:  # That is a synopsis.
            command, *arguments = shlex.split(line, comments=True)
            parser = argparse.ArgumentParser(prog=f"jaxdrive {command}")
            importlib.import_module(f"jaxdrive.cli.{command}").configure(parser)
            parser.parse_args(arguments)


def test_the_tutorial_leads_from_a_csv_to_a_report_and_an_fmu(tmp_path):
    shutil.copy(ROOT / "docs/files/bench.csv", tmp_path)
    study = tmp_path / "study.toml"
    for block in FENCE.finditer(TUTORIAL.read_text("utf-8")):
        if block["language"] == "console":
            for line in re.findall(r"^\$ (.*)", block["code"], re.MULTILINE):
                program, *arguments = shlex.split(line)
                run([Path(sysconfig.get_path("scripts"), program), *arguments], tmp_path)
        elif block["language"] == "diff":
            old, new = (
                "".join(line[1:] for line in block["code"].splitlines(keepends=True) if line[0] != other)
                for other in "+-"
            )
            assert old in study.read_text("utf-8")
            study.write_text(study.read_text("utf-8").replace(old, new), "utf-8")
    result = load_result(tmp_path / "fitted")
    assert result["verdict"] == "good"
    for parameter, true in {"motor.inertia": 0.015, "load.inertia": 0.045, "shaft.stiffness": 160}.items():
        assert result["parameters"][parameter]["value"] == pytest.approx(true, rel=0.005)
    assert "shaft.stiffness" in (tmp_path / "fitted/report.html").read_text("utf-8")
    assert fmpy.validation.validate_fmu(str(tmp_path / "export/bench.fmu")) == []


def test_the_site_builds_with_every_public_name(tmp_path):
    run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site"])
    built = (tmp_path / "site/api.html").read_text("utf-8")
    for package in ("", ".design", ".fitting", ".sweeps"):
        stub = ROOT.joinpath("jaxdrive", package[1:], "__init__.pyi")
        for line in ast.parse(stub.read_text()).body:
            if line.module:  # The others are subpackages.
                assert re.search(rf'id="jaxdrive(\.\w+)?\.{line.names[0].name}"', built), line.names[0].name
