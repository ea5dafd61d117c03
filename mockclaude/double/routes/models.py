"""Listing models, and retrieving one."""

import re

from ...api import listings
from ...api.results import Result, error_result
from ..state import Call
from .route import Route


class ModelsRoute(Route):
    paths = re.compile("/v1/models(/.*)?")

    def own_answer(self, call: Call) -> Result:
        operation, models = call.operation, self.state.settings.models
        if operation.sent.method != "GET":
            return error_result(405, "Method Not Allowed", None, {"allow": "GET"})
        if (no_key := self.missing_key(call)) is not None:
            return self.state.refuse(call, [no_key])
        if operation.path != "/v1/models":
            model = models.get(name := operation.path.removeprefix("/v1/models/"))
            if model.lifecycle in ("unknown", "retired"):
                return error_result(404, f"model: {name}", call.request_id)
            return Result(200, listings.describe(model))
        try:
            return Result(200, listings.page_of_models(models, operation.sent.query))
        except ValueError as error:
            return error_result(400, str(error), call.request_id)
