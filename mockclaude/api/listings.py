# SHIM
from .catalog.listings import describe as describe
from .catalog.listings import limit_of as limit_of
from .catalog.listings import page as page
from .catalog.listings import page_of_models as page_of_models
