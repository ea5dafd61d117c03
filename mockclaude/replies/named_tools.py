# SHIM
from .automatic import NamedTools as NamedTools
