# SHIM
from .files_and_batches import check_batch as check_batch
from .files_and_batches import check_entry as check_entry
