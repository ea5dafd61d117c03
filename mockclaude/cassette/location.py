# SHIM
from .files import Cassette as Cassette, shown as shown
