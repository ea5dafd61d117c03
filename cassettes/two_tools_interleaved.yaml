# yaml-language-server: $schema=../docs/scenario.schema.json
description: Two tools in a row, with thinking after each result. It needs adaptive thinking, or the interleaved beta.
replies:
  - - thinking: I need the revenue for 150 units at $50 first.
    - tool_use: calculator
      input: {expression: 150 * 50}
  - - thinking: That is $7,500. Now I need the average to compare it with.
    - tool_use: database_query
      input: {query: SELECT AVG(revenue) FROM monthly_sales}
  - - thinking: 7,500 against 5,200 is 44% more.
    - The revenue is $7,500, which is 44% above the monthly average of $5,200.
