"""The exported C and FMU against `simulate`, in every output, as exported and with other parameters."""

from types import SimpleNamespace

import pytest
from fmpy.validation import validate_fmu

from jaxdrive import export_model, simulate
from tests.export.c_runner import Instance, build, relative_error
from tests.export.fmu_runner import run_fmu
from tests.export.systems import SYSTEMS, launch

changes = pytest.mark.parametrize("changed", [False, True], ids=["as exported", "changed"])


@pytest.fixture(scope="module", params=SYSTEMS)
def case(request, tmp_path_factory):
    model, inputs, change = request.param()
    folder, optimisation = tmp_path_factory.mktemp("export"), "-O2" if request.param is launch else "-O0"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", optimisation)
        export_model(model, folder, ["c", "fmu"], inputs=list(inputs.values))
    outputs = [name for name in model.outputs if name not in model.signals]
    expected = [simulate(each, inputs, outputs).outputs for each in (model, model.with_values(change))]
    assert relative_error(*expected)[0] > 0.01
    return SimpleNamespace(
        library=build(folder / "model.c", optimisation),
        fmu=folder / "model.fmu",
        inputs=inputs,
        outputs=outputs,
        parameters=[{}, change],
        expected=expected,
    )


@changes
def test_c_matches_simulate(case, changed, record_property):
    instance = Instance(case.library)
    for name, value in case.parameters[changed].items():
        instance[name] = value
    error, worst = relative_error(instance.run(case.inputs, case.outputs), case.expected[changed])
    record_property("error", float(error))
    assert error < 1e-9, worst


@changes
def test_fmu_matches_simulate(case, changed, record_property):
    found = run_fmu(case.fmu, case.inputs, case.outputs, case.parameters[changed])
    error, worst = relative_error(found, case.expected[changed])
    record_property("error", float(error))
    assert error < 1e-9, worst


def test_fmu_is_valid(case):
    assert validate_fmu(str(case.fmu)) == []
