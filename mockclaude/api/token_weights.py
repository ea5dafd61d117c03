# SHIM
from .catalog.token_weights import TOKENIZERS as TOKENIZERS
from .catalog.token_weights import Settings as Settings
from .catalog.token_weights import Tokenizer as Tokenizer
from .catalog.token_weights import ToolPrompt as ToolPrompt
from .catalog.token_weights import Weights as Weights
from .catalog.token_weights import built_in_size as built_in_size
from .catalog.token_weights import row_for as row_for
from .catalog.token_weights import weights as weights
