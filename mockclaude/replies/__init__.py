"""Where replies come from, and how one becomes the API's message.

Writing one     builders, server_tools.builders, scenarios, stored_history
Choosing one    script, queue, scenarios.scenario
Making one up   automatic, agent_steps, instances
Composing it    compose, which calls on fitting, shapes, realism, validation and server_tools
Server's part   compaction, resumption
"""
