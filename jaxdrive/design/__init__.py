"""Planning the next test: what a manoeuvre would tell, and which manoeuvre would tell most."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
