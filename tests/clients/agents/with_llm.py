import llm


def get_weather(location: str = "here") -> str:
    """The weather in a place."""
    return "31°C"


model = llm.get_model("anthropic/claude-sonnet-4-6")
model.chain("What is the weather in Paris?", tools=[get_weather], options={"thinking": True, "max_tokens": 4096}).text()
