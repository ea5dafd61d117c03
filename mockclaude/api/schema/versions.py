# SHIM
from .description import is_newer_name as is_newer_name
