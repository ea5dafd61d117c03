"""Catching requests for Claude, from this process and its children.

Theory of operation
-------------------
Three things intercept. A double answers requests, the guard refuses them, and a watch only looks on. They share one
table of patches (`table`), which is in force while any of them is (`patching`), and one test of whether a request is
for Claude (`targets`).

Each patch describes its library's request as an `Outgoing`, and asks `claims.decide` what becomes of it:

    not for Claude, or for the user's own loopback server      it is left alone
    sent by work whose test has ended (`stragglers`)           it is refused, and reported against that test
    a double is active                                         the innermost double answers
    the guard is on (`guard`)                                  it is refused, and the test fails

A refusal is a 400 and a finding. It is not an exception, which the SDK would retry and an app might swallow.

The patches sit at two heights. High up, the double is a transport of httpx (`transport`) or the sender of botocore
(`boto`), which is fast. Low down, where a library is about to use a connection, the request is diverted
(`connections`). Whatever a user's mock or cassette answers never gets that far, and so is left alone. A double takes
requests high up if they go to Claude's own hosts or to a configured base URL. All else is taken low down: gateways that
only the code names, other HTTP libraries, and every refusal. A watch sits above both (`tap`), and above the mocks.

A double also spares a client two waits that serve only a real connection: for its certificates to load
(`certificates`), and before it retries a lost request (`back_off`).

A forked child inherits the patches, and asks its parent (`forks`). Any other child has its variables pointed at a
loopback server (`children`, `environment`). If it is Python, a hook (`startup`) also puts the patches in force there,
and it asks its parent about whatever would still leave (`spawned`, `messages`, `parent`).
"""
