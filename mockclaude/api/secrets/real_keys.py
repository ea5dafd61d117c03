# SHIM
from .known_values import hide_real_keys as hide_real_keys
from .known_values import map_texts as map_texts
