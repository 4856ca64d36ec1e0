"""Running an FMU with FMPy."""

import contextlib

import fmpy
import numpy as np
from fmpy.fmi2 import FMU2Slave

from tests.export.c_runner import slopes


def scalar_values(values):
    """Tables entry by entry, as an FMU names them."""
    return {
        name + (str(list(index)).replace(" ", "") if index else ""): float(entry)
        for name, value in values.items()
        for index, entry in np.ndenumerate(value)
    }


@contextlib.contextmanager
def opened(path):
    """An instance, and the value reference of each name."""
    description = fmpy.read_model_description(path)
    slave = FMU2Slave(
        guid=description.guid,
        unzipDirectory=fmpy.extract(path, path.with_suffix("")),
        modelIdentifier=description.coSimulation.modelIdentifier,
    )
    slave.instantiate()
    try:
        yield slave, {variable.name: variable.valueReference for variable in description.modelVariables}
    finally:
        slave.freeInstance()


def run_fmu(path, inputs, outputs, parameters):
    """With the inputs' slopes, which `fmpy.simulate_fmu` does not pass on."""
    values, parameters = np.array(list(inputs.values.values())).T, scalar_values(parameters)
    rates, rows = slopes(values, inputs.time), []
    with opened(path) as (slave, references):
        given, read = ([references[name] for name in names] for names in (inputs.values, outputs))
        slave.setupExperiment(startTime=inputs.time[0])
        slave.setReal([references[name] for name in parameters], list(parameters.values()))
        slave.enterInitializationMode()
        for number, time in enumerate(inputs.time):
            if number:
                slave.doStep(inputs.time[number - 1], time - inputs.time[number - 1])
            slave.setReal(given, values[number])
            slave.setRealInputDerivatives(given, [1] * len(given), rates[number])
            if not number:
                slave.exitInitializationMode()
            rows.append(slave.getReal(read))
        slave.terminate()
    return dict(zip(outputs, np.array(rows).T, strict=True))
