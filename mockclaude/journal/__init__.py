"""What arrived, how it was answered and what was found, as records that never change."""
