"""The greeting that Claude Code asks for, to see whether the API can be reached. It needs no key."""

import re

from ..api.result import Result
from ..core.interfaces import Call
from .route import Route


class HelloRoute(Route):
    paths = re.compile("/api/hello")

    def own_answer(self, call: Call) -> Result:
        return Result(200, None if call.operation.sent.method == "HEAD" else {"message": "hello"})
