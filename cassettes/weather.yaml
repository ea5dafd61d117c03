# yaml-language-server: $schema=../docs/scenario.schema.json
description: The documented round trip. One tool call, with thinking before it.
replies:
  - - thinking: The user wants the current weather in Paris, and get_weather provides it.
    - Let me check the weather in Paris.
    - tool_use: get_weather
      input: {location: Paris}
  - It is 31°C and sunny in Paris.
