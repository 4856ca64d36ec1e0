"""Compiling exported C, and running it over inputs as a user's program would."""

import ctypes
import subprocess

import numpy as np

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
OK, INVALID_PARAMETER, UNSTABLE_STEP, BLOCK_FAULT, DIVERGED, FRICTION_UNCONVERGED = range(6)


def build(source, *flags):
    library = source.with_suffix(".so")
    command = ["gcc", *STRICT, *flags, "-shared", "-fPIC", source, "-o", library, "-lm"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return ctypes.CDLL(str(library))


class Instance:
    """One instance of the model, with its variables found by name."""

    def __init__(self, library, name="model"):
        self.library, self.name = library, name
        self.memory = (ctypes.c_double * 100_000)()
        self.call("reset")

    def call(self, function, *arguments, result=ctypes.c_int):
        function = getattr(self.library, f"{self.name}_{function}")
        function.restype = result
        return function(self.memory, *arguments)

    def start(self, time=0.0):
        return self.call("start", ctypes.c_double(time))

    def step(self, time):
        return self.call("step", ctypes.c_double(time))

    def read(self):
        return self.call("read")

    @property
    def message(self):
        return self.call("message", result=ctypes.c_char_p).decode()

    def place(self, name):
        address = self.call("find", name.encode(errors="backslashreplace"), result=ctypes.c_void_p)
        assert address, name
        return (address - ctypes.addressof(self.memory)) // 8

    def __getitem__(self, name):
        return self.memory[self.place(name)]

    def __setitem__(self, name, value):
        place, values = self.place(name), np.ravel(value).tolist()
        self.memory[place : place + len(values)] = values

    def run(self, inputs, outputs):
        """Every input must vary, so that their number tells where the rates lie."""
        memory, count = np.frombuffer(self.memory), len(inputs.values)
        values = np.array(list(inputs.values.values())).T
        rates = slopes(values, inputs.time)
        given, read = (np.array([self.place(name) for name in names]) for names in (inputs.values, outputs))
        rows = []
        for number, time in enumerate(inputs.time):
            assert number == 0 or self.step(time) == OK, self.message
            memory[given], memory[given + count] = values[number], rates[number]
            assert (self.read() if number else self.start(time)) == OK, self.message
            rows.append(memory[read])
        return dict(zip(outputs, np.array(rows).T, strict=True))


def slopes(values, time):
    """Over the interval that follows each sample; the last keeps the one before."""
    rates = np.diff(values, axis=0) / np.diff(time)[:, None]
    return np.vstack([rates, rates[-1]])


def relative_error(found, expected):
    """The worst over the outputs, each against its own largest magnitude."""
    errors = {
        name: np.abs(values - expected[name]).max() / max(np.abs(expected[name]).max(), 1e-3)
        for name, values in found.items()
    }
    assert np.isfinite(list(errors.values())).all()
    return max((error, name) for name, error in errors.items())
