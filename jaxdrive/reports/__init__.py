"""A fit's result as one web page that needs no network."""

from .page import render_report, write_report

__all__ = ["render_report", "write_report"]
