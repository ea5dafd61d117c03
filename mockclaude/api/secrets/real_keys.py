# SHIM
from .known_values import hide_real_keys as hide_real_keys
