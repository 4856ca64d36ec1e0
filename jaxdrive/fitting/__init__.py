"""Identifying a model's parameters from logs."""

import lazy_loader

from jaxdrive.environment import import_without_trace

import_without_trace("threadpoolctl")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
