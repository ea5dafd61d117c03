# yaml-language-server: $schema=../docs/scenario.schema.json
description: Two tools in a row, with thinking only at the start of the turn.
replies:
  - - thinking: I need the revenue for 150 units at $50, then last year's monthly average to compare.
    - tool_use: calculator
      input: {expression: 150 * 50}
  - - tool_use: database_query
      input: {query: SELECT AVG(revenue) FROM monthly_sales}
  - The revenue is $7,500, which is 44% above the monthly average of $5,200.
