# SHIM
from .known_values import merged as merged
