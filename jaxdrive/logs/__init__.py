"""Reading logs into channels, each with its own clock and unit. Nothing here imports JAX."""

# ruff: noqa: E402
from jaxdrive.environment import import_without_trace

import_without_trace("polars")

from jaxdrive.logs.catalogue import fetch
from jaxdrive.logs.channel import Channel
from jaxdrive.logs.expressions import derive
from jaxdrive.logs.log import Log
from jaxdrive.logs.options import CanSignal, LogOptions
from jaxdrive.logs.reading import inspect_log, read_log
from jaxdrive.logs.units import to_si

__all__ = [
    "CanSignal",
    "Channel",
    "Log",
    "LogOptions",
    "derive",
    "fetch",
    "inspect_log",
    "read_log",
    "to_si",
]
