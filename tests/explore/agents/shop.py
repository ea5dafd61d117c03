"""The agents' tools: as functions in a dict, behind a dispatcher, and as methods."""

import asyncio


def backend(action, *arguments):
    """Stands for the shop's systems. Every tool goes through it, so a test can watch it or make it fail."""
    return f"{action}({', '.join(map(str, arguments))}): done"


def look_up_order(order):
    return backend("look_up_order", order)


def refund(order, amount):
    return backend("refund", order, amount)


def opening_hours():
    return backend("opening_hours")


FUNCTIONS = {"look_up_order": look_up_order, "refund": refund, "opening_hours": opening_hours}


def dispatch(name, arguments):
    """No function here has a tool's name."""
    if name == "look_up_order":
        return backend(name, arguments["order"])
    if name == "refund":
        return backend(name, arguments["order"], arguments["amount"])
    if name == "opening_hours":
        return backend(name)
    raise LookupError(f"There is no tool called {name}.")


class AsyncShop:
    async def look_up_order(self, order):
        return await self._request("look_up_order", order)

    async def refund(self, order, amount):
        return await self._request("refund", order, amount)

    async def opening_hours(self):
        return await self._request("opening_hours")

    async def _request(self, action, *arguments):
        await asyncio.sleep(0)  # where a real one would wait for the network
        return backend(action, *arguments)


def _tool(name, description, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types)}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    _tool("look_up_order", "Finds where an order is.", order="string"),
    _tool("refund", "Pays back an amount in euros. It cannot be undone.", order="string", amount="integer"),
    _tool("opening_hours", "Says when the shop is open."),
]
