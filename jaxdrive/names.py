"""The names that users give for one thing or several, and that results give to the entries of arrays."""

from collections.abc import Container, Iterable, Mapping, Sequence


def as_names(given: Iterable[str]) -> tuple[str, ...]:
    """In order, and each once. One name may stand for a list of one."""
    return tuple(dict.fromkeys([given] if isinstance(given, str) else given))


def as_labelled(given: Iterable[str] | Mapping[str, str]) -> Mapping[str, str]:
    """From labels to names. Without labels, each name is its own."""
    return given if isinstance(given, Mapping) else {name: name for name in as_names(given)}


def entry_label(name: str, index: Sequence[int], separator: str = ", ") -> str:
    """`name[1, 2]`, or the name alone for a single number."""
    return f"{name}[{separator.join(map(str, index))}]" if len(index) else name


def entry_owner(label: str, names: Container[str]) -> str:
    """The name from which `entry_label` made a label. A name may itself end in brackets."""
    return label if label in names else label.rpartition("[")[0]
