# yaml-language-server: $schema=../docs/scenario.schema.json
description: Airline customer service with the think tool. Look up the booking, think about the policy, act.
replies:
  - - Let me look up your booking.
    - tool_use: get_booking
      input: {reference: ZX81QP}
  - - think: |
        Basic economy is not refundable, except within 24 hours of booking. This one was made 3 hours ago and no
        flight has been flown, so it qualifies. The refund goes to the original card. No goodwill voucher is due.
  - - tool_use: cancel_booking
      input: {reference: ZX81QP, refund_to: original_payment}
  - Your booking ZX81QP is cancelled, and the full fare goes back to your card within 7 days.
