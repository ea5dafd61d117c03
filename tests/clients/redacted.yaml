description: One tool call, after thinking and redacted thinking.
replies:
  - - thinking: I need the forecast.
    - redacted_thinking: true
    - Let me check.
    - tool_use: get_weather
      input: {location: Paris}
  - It is 31°C.
