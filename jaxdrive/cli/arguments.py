"""The arguments that several commands share."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from jaxdrive.logs import LogOptions


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments that name a log and say how to read it."""
    parser.add_argument("log", nargs="+", type=Path, metavar="LOG", help="a log, or several on one clock")
    parser.add_argument("--dbc", type=Path, help="the DBC file of a CAN log")
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        type=assignment,
        metavar="NAME=VALUE",
        help=f"a log option, as in a study: {', '.join(LogOptions.model_fields)}",
    )


def log_options(arguments: argparse.Namespace) -> LogOptions:
    """The options that `add_log_arguments` collected."""
    return LogOptions(dbc=arguments.dbc).updated(**dict(arguments.option))


def assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # The shell has taken the quotes off a string.
        return name.strip(), value


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="the study file")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder in which to look up its logs")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: results/STUDY)")


def add_start_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=assignment,
        metavar="NAME=VALUE",
        help="replace a free parameter's start: a number in SI, a list, or a number with a unit",
    )
