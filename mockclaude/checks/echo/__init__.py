"""The echo check: whether each assistant turn of a request is the reply that was given, unchanged.

check        goes through a request's turns, and looks for what is missing from it
ledger       remembers the replies; an exact echo needs nothing more
landmarks    what a reply and its place can be known by
search       finds the reply behind a turn that is not exact, with the help of
  speakers     whether two requests ask the same assistant
  likeness     whether one text was made from another
  handoff      the same, where the reply was another assistant's
  origins      whether a reply may stand somewhere else than where it was given
comparison   says how the turn differs from that reply
sealing      binds the thinking blocks of a new reply to its request
"""
