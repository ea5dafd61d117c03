"""Listing models, and retrieving one."""

import re

from ...api.catalog import listings
from ...api.results import Result, error_result
from ..state import Call
from .route import Route


class ModelsRoute(Route):
    """The Models API, answered from the double's table of models."""

    paths = re.compile("/v1/models(/.*)?")

    def own_answer(self, call: Call) -> Result:
        operation = call.operation
        if operation.sent.method != "GET":
            return error_result(405, "Method Not Allowed", None, {"allow": "GET"})
        if no_key := self.missing_key(call):
            return self.state.refuse(call, [no_key])
        if operation.path == "/v1/models":
            return self._list(call)
        return self._retrieve(call, operation.path.removeprefix("/v1/models/"))

    def _list(self, call: Call) -> Result:
        try:
            page = listings.page_of_models(self.state.settings.models, call.operation.sent.query)
        except ValueError as error:
            return error_result(400, str(error), call.request_id)
        return Result(200, page)

    def _retrieve(self, call: Call, name: str) -> Result:
        model = self.state.settings.models.get(name)
        if model.lifecycle in ("unknown", "retired"):
            return error_result(404, f"model: {name}", call.request_id)
        return Result(200, listings.describe(model))
