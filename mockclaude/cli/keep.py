# SHIM
from .files import keep as keep
