"""The echo check: the ledger of replies, the tie from a turn to its reply, and their comparison."""
