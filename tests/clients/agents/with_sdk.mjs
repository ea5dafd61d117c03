import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic();
const tools = [{ name: "get_weather", input_schema: { type: "object", properties: { location: { type: "string" } } } }];
const messages = [{ role: "user", content: "What is the weather in Paris?" }];
for (;;) {
  const params = { model: "claude-opus-4-8", max_tokens: 4096, thinking: { type: "adaptive" }, tools, messages };
  const { content } = await client.messages.stream(params).finalMessage();
  const calls = content.filter((block) => block.type === "tool_use");
  if (calls.length === 0) {
    console.log("answer:", content.at(-1).text);
    break;
  }
  const kept = content.filter((block) => !(process.argv.includes("bug") && block.type === "thinking"));
  messages.push({ role: "assistant", content: kept });
  messages.push({ role: "user", content: calls.map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "31°C" })) });
}
