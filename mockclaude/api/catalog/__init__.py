"""What the API and its clients offer this month: models, betas, the costs in tokens, and the agent programs."""
