"""Parquet files."""

from pathlib import Path

import polars as pl

from jaxdrive.logs.formats.frames import read_frame
from jaxdrive.logs.limits import MAX_VALUES, check_size
from jaxdrive.logs.options import LogOptions
from jaxdrive.logs.table import Contents


def read(path: Path, options: LogOptions) -> Contents:
    """Every column of a Parquet file."""
    scan = pl.scan_parquet(path, glob=False)
    check_size(scan.select(pl.len()).collect().item() * len(scan.collect_schema()), MAX_VALUES, "values")
    return read_frame(scan.collect())
