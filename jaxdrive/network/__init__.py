"""Assembly: from blocks and their joints to one vector field."""

from .network import Network

__all__ = ["Network"]
