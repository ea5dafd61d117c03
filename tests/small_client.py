"""A tool loop on the standard library, for the tests that run a command. Its argument names a bug to have."""

import json
import os
import sys
from urllib.request import Request, urlopen

bug = sys.argv[1] if len(sys.argv) > 1 else None
body = {
    "model": "claude-opus-4-8",
    "max_tokens": 4096,
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
    "tools": [
        {"name": "get_weather", "input_schema": {"type": "object", "properties": {"location": {"type": "string"}}}}
    ],
    **({} if bug == "no-thinking" else {"thinking": {"type": "adaptive"}}),
}
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
while True:
    try:
        with urlopen(
            Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers)
        ) as reply:
            content = json.load(reply)["content"]
    except OSError:
        break  # as agents do, it hides the error
    calls = [block for block in content if block["type"] == "tool_use"]
    if not calls or bug == "no-follow-up":
        print("answer:", ascii(content[-1].get("text")))
        break
    dropped = {"drops-thinking": "thinking", "drops-redacted": "redacted_thinking"}.get(bug)
    body["messages"] += [
        {"role": "assistant", "content": [block for block in content if block["type"] != dropped]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": "ok"} for call in calls],
        },
    ]
sys.exit(7 if bug == "crashes" else 0)
