"""Plotly figures of plain names and arrays. It imports nothing else of jaxdrive, so any layer may draw."""

from typing import Any


def plot(subject: Any, *arguments: Any) -> Any:
    """The figure of a network, a run, a fit, an energy account or a linear model: `subject.plot(...)`."""
    return subject.plot(*arguments)
