"""Changing a ready-made model by parameter name."""

from collections.abc import Mapping
from typing import Any

from jaxdrive.network import Network
from jaxdrive.network.paths import spread_out

Values = Mapping[str, Any]


def changed(model: Network, values: Values | None) -> Network:
    return model.replace(spread_out(model, values)) if values else model
