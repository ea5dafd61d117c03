"""Which recording answers a request, or why none does. Start at `replay`.

questions, other_routes     the key under which a request is looked up
catalogue                   the recordings, indexed by those keys
differences, changes        how a request differs from a recording, and the words for that
examples                    whether a changed assistant turn is the client's own
replay                      one run's choices
misses, unused              what is reported: a request with no recording, and a recording with no request
"""
