"""Handing a model on: as parameter files, as C, and as an FMU."""

from .exporting import FORMATS, export_model

__all__ = ["FORMATS", "export_model"]
