# SHIM
from .blocks import size_of as size_of
from .blocks import text_units as text_units
