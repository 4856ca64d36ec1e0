"""The core blocks in the words of their references: MathWorks, Simscape or Engee, and 58 Auto."""

from .convert import from_reference, reference_outputs, to_reference
from .mapping import REFERENCES, Reference

__all__ = ["REFERENCES", "Reference", "from_reference", "reference_outputs", "to_reference"]
