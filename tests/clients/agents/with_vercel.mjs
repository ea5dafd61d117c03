import { createAnthropic } from "@ai-sdk/anthropic";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const anthropic = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` });
const withoutReasoning = (message) =>
  message.role === "assistant" ? { ...message, content: message.content.filter((part) => part.type !== "reasoning") } : message;

const result = streamText({
  model: anthropic("claude-opus-4-8"),
  providerOptions: { anthropic: { thinking: { type: "adaptive" } } },
  tools: { get_weather: tool({ inputSchema: z.object({ location: z.string() }), execute: async () => "31°C" }) },
  prompt: "What is the weather in Paris?",
  stopWhen: stepCountIs(5),
  prepareStep: ({ messages }) => (process.argv.includes("bug") ? { messages: messages.map(withoutReasoning) } : {}),
  onError: () => {}, // as applications do, it hides the error
});
console.log("answer:", await result.text);
