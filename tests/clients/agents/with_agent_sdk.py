"""An Agent SDK app with an MCP tool, a hook that denies, and a sub-agent. Each argument is a prompt."""

import asyncio
import json
import os
import sys

import claude_agent_sdk as sdk


@sdk.tool("add", "Adds two numbers.", {"a": int, "b": int})
async def add(arguments):
    print("add ran")
    return {"content": [{"type": "text", "text": f"sum={arguments['a'] + arguments['b']}"}]}


async def deny(event, tool_use_id, context):
    print("hook denied")
    decision = {"permissionDecision": "deny", "permissionDecisionReason": "No shell here."}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


async def main():
    options = sdk.ClaudeAgentOptions(
        **{
            "system_prompt": {"type": "preset", "preset": "claude_code"},
            "mcp_servers": {"calc": sdk.create_sdk_mcp_server("calc", tools=[add])},
            "allowed_tools": ["mcp__calc__add", "Agent"],
            "hooks": {"PreToolUse": [sdk.HookMatcher(matcher="Bash", hooks=[deny])]},
            "agents": {"reviewer": sdk.AgentDefinition(description="Reviews sums.", prompt="You review sums.")},
            **json.loads(os.environ.get("APP_OPTIONS", "{}")),
        }
    )
    async with sdk.ClaudeSDKClient(options) as client:
        for prompt in sys.argv[1:]:
            await client.query(prompt)
            async for message in client.receive_response():
                if isinstance(message, sdk.ResultMessage):
                    print("answer:", message.result if message.structured_output is None else message.structured_output)


asyncio.run(main())
