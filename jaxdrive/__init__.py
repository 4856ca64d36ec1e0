"""A differentiable drivetrain simulator that identifies parameters from logs."""

import lazy_loader

# The public surface is listed in __init__.pyi and loaded on use, so that reading a log never waits for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
