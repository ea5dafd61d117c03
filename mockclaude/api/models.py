# SHIM
from .catalog.models import EFFORTS as EFFORTS
from .catalog.models import MODELS as MODELS
from .catalog.models import THINKING_TYPES as THINKING_TYPES
from .catalog.models import Model as Model
from .catalog.models import ModelOverrides as ModelOverrides
from .catalog.models import ModelTable as ModelTable
from .catalog.models import can_read as can_read
