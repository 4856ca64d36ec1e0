"""The errors that jaxdrive raises on purpose."""

import contextlib
import difflib
import math
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """A model, study or log that cannot be used. The message names the place and the mend."""


class SimulationError(RuntimeError):
    """A run whose numbers cannot be trusted."""


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place, such as a file or a key, before any message of bad input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the likeliest alternatives."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=3)
    if close:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(map(repr, close))}?")
    listed = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {listed or 'none'}.")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} must be positive, not {value}.")
