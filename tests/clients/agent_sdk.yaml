replies:
  - - tool_use: mcp__calc__add
      input: {a: 1, b: 2}
  - when: sum=3
    content: [{thinking: I could look around.}, {tool_use: Bash, input: {command: ls}}]
  - when: No shell here.
    content:
      - tool_use: Agent
        input: {description: Review, prompt: Check the sum, subagent_type: reviewer, run_in_background: false}
  - {when: The sum is right., content: It is 3.}
conversations:
  - when: {agent: reviewer}
    replies:
      - [{tool_use: mcp__calc__add, input: {a: 2, b: 1}}]
      - The sum is right.
