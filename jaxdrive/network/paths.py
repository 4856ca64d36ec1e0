"""Paths that stand for the same field of several blocks."""

import fnmatch
from collections.abc import Mapping
from typing import Any

from jaxdrive.errors import unknown_name
from jaxdrive.network import Network


def matching_paths(model: Network, path: str) -> list[str]:
    """The paths that one with a `*` in its block name stands for: `"*_tire.radius"` is that of every tire."""
    pattern, dot, field = path.partition(".")
    if "*" not in pattern:
        return [path]
    names = [name for name in model.topology.names if fnmatch.fnmatchcase(name, pattern)]
    if not names:
        raise unknown_name("block", pattern, model.topology.names)
    return [name + dot + field for name in names]


def spread_out(model: Network, values: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each matching path. Where two paths name the same field, the later one wins."""
    return {each: value for path, value in values.items() for each in matching_paths(model, path)}
