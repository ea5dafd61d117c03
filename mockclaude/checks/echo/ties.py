# SHIM
from .check import check_echo as check_echo
