# SHIM
from .context import Checkpoints as Checkpoints
from .context import Unchecked as Unchecked
from .context import last_round as last_round
