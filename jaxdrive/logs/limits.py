"""How large a log may be."""

from jaxdrive.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_VALUES = 500_000_000
MAX_COLUMNS = 20_000


def check_size(count: float, limit: int, what: str) -> None:
    """Refuse a log that holds more than `limit` of `what`."""
    if count > limit:
        raise InputError(
            f"it holds {count:,.0f} {what}, and the limit is {limit:,}. "
            "Export a shorter time or fewer channels."
        )
