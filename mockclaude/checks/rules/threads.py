# SHIM
from .messages import check_found as check_found
from .messages import is_recovered_from as is_recovered_from
