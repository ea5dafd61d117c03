"""The double as a route of a user's respx router.

respx cannot see httpx2, so intercepted requests of either library are handed to the router from here.
"""

from typing import Any

import httpx

from ...api.http import API_URL, Forward, Handler, Response
from .transport import Transport, library_of, to_core

_OUTCOME = "mockclaude"


def add_route(router: Any, handle: Handler) -> Any:
    def side_effect(request: httpx.Request) -> httpx.Response:
        outcome = handle(to_core(request))
        if isinstance(outcome, Forward):
            return httpx.Response(200, extensions={_OUTCOME: outcome})
        # A copy for the router's call history. The client gets the response itself, with its pauses and faults.
        content = b"".join(chunk for chunk in outcome.chunks if isinstance(chunk, bytes))
        return httpx.Response(outcome.status, headers=outcome.headers, content=content, extensions={_OUTCOME: outcome})

    return router.route(host=httpx.URL(API_URL).host, name="mockclaude").mock(side_effect=side_effect)


class ThroughRouter:
    def __init__(self, router: Any, base_path: str) -> None:
        self._router, self._base_path = router, base_path

    def _for_router(self, request: Any) -> httpx.Request:
        core = to_core(request, self._base_path)
        url = httpx.URL(API_URL, path=core.path, query=core.query.encode() or None)
        return httpx.Request(core.method, url, headers=request.headers.raw, content=core.body)

    def handle_request(self, request: Any) -> Any:
        request.read()
        response = self._router.handler(self._for_router(request))
        if outcome := response.extensions.get(_OUTCOME):
            return _replaying(outcome).handle_request(request)
        return _converted(request, response, response.read())

    async def handle_async_request(self, request: Any) -> Any:
        await request.aread()
        response = await self._router.async_handler(self._for_router(request))
        if outcome := response.extensions.get(_OUTCOME):
            return await _replaying(outcome).handle_async_request(request)
        return _converted(request, response, await response.aread())


def _replaying(outcome: Response | Forward) -> Transport:
    return Transport(lambda request: outcome)


def _converted(request: Any, response: httpx.Response, content: bytes) -> Any:
    return library_of(request).Response(response.status_code, headers=response.headers.raw, content=content)
