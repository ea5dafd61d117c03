"""Small chat agents on the `anthropic` SDK, each in a faulty and a correct form, to measure exploration.

The faulty forms measure what is found, and the correct forms the false alarms. Each agent is written once, and reads
`faulty` only where its bug is. Nearly all come from public reports, many of them about other languages or vendors, so
an agent has the report's mistake and none of its code.

`chats.py` has the tool loop that most of them share, and `ways.py` the legitimate ways in which they differ.
"""

from tests.explore.agents import calls, errors, histories, interruptions, shapes, stops, streams
from tests.explore.agents.pairs import Pair

KINDS = (errors, streams, stops, shapes, calls, histories, interruptions)
PAIRS = [value for kind in KINDS for value in vars(kind).values() if isinstance(value, Pair)]
