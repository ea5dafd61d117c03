"""A support agent with a bug that its own test does not show."""

import anthropic

REFUND = {
    "name": "refund",
    "description": "Pays an order back.",
    "input_schema": {
        "type": "object",
        "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
        "required": ["order", "amount"],
    },
}
payments: list[tuple[str, float]] = []


def refund(order: str, amount: float) -> str:
    payments.append((order, amount))
    return "Paid."


def run(call) -> dict:
    result = {"type": "tool_result", "tool_use_id": call.id}
    try:
        return result | {"content": {"refund": refund}[call.name](**call.input)}
    except Exception as error:
        return result | {"content": repr(error), "is_error": True}


def support(question: str) -> str:
    client = anthropic.Anthropic()
    messages: list = [{"role": "user", "content": question}]
    for _ in range(10):
        reply = client.messages.create(model="claude-sonnet-4-6", max_tokens=1024, tools=[REFUND], messages=messages)
        if reply.stop_reason == "end_turn":
            return "".join(block.text for block in reply.content if block.type == "text")
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            break
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": [run(call) for call in calls]})
    raise RuntimeError("Claude gave no answer.")
