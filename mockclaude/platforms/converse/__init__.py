"""Bedrock's Converse API, translated to the Messages API and back.

A request is checked for `shape`, then for Converse's own `refusals`, and becomes a Messages `request`, item by item.
Everything behind the platform sees only that. A `reply` or a `stream` is translated on its way out, and on its way in
when it is recorded. A finding is worded with the `paths` of the request that was sent.
"""
