"""The packages that only some features need."""

import importlib
import importlib.metadata
import re
import shlex
from typing import Any

from jaxdrive.errors import InputError


def require(module: str, extra: str) -> Any:
    """Import an optional package, or say how to install its extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        # Naming the packages works however jaxdrive was installed: from a folder, a wheel or a git URL.
        needs = (line.partition(";") for line in importlib.metadata.requires("jaxdrive") or ())
        packages = [package.strip() for package, _, marker in needs if re.search(rf"\b{extra}\b", marker)]
        raise InputError(
            f"the module {module} is missing. Install the extra jaxdrive[{extra}] with: "
            f"pip install {shlex.join(packages)}"
        ) from None
