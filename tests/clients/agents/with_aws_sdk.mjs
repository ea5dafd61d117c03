import { BedrockRuntimeClient, ConverseCommand, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";
import { NodeHttpHandler } from "@smithy/node-http-handler";

// The default handler speaks only HTTP/2.
const client = new BedrockRuntimeClient({ region: "us-east-1", requestHandler: new NodeHttpHandler() });

async function whole(request) {
  return (await client.send(new ConverseCommand(request))).output.message.content;
}

async function streamed(request) {
  const { stream } = await client.send(new ConverseStreamCommand(request));
  const content = [];
  for await (const { contentBlockStart: started, contentBlockDelta: added } of stream) {
    if (started) content[started.contentBlockIndex] = { toolUse: { ...started.start.toolUse, input: "" } };
    if (!added) continue;
    const { text, toolUse, reasoningContent: reasoning } = added.delta;
    const block = (content[added.contentBlockIndex] ??= {});
    if (toolUse) block.toolUse.input += toolUse.input;
    else if (!reasoning) block.text = (block.text ?? "") + text;
    else if (reasoning.redactedContent) block.reasoningContent = reasoning;
    else {
      const { reasoningText } = (block.reasoningContent ??= { reasoningText: { text: "", signature: "" } });
      reasoningText.text += reasoning.text ?? "";
      reasoningText.signature += reasoning.signature ?? "";
    }
  }
  for (const { toolUse } of content) if (toolUse) toolUse.input = JSON.parse(toolUse.input || "{}");
  return content;
}

const schema = { type: "object", properties: { location: { type: "string" } } };
const messages = [{ role: "user", content: [{ text: "What is the weather in Paris?" }] }];
for (;;) {
  const content = await (process.argv.includes("stream") ? streamed : whole)({
    modelId: "us.anthropic.claude-sonnet-4-6",
    inferenceConfig: { maxTokens: 4096 },
    additionalModelRequestFields: { thinking: { type: "adaptive" } },
    toolConfig: { tools: [{ toolSpec: { name: "get_weather", inputSchema: { json: schema } } }] },
    messages,
  });
  const calls = content.flatMap((block) => block.toolUse ?? []);
  if (calls.length === 0) {
    console.log("answer:", content.at(-1).text);
    break;
  }
  const kept = content.filter((block) => !(process.argv.includes("bug") && block.reasoningContent?.redactedContent));
  const results = calls.map(({ toolUseId }) => ({ toolResult: { toolUseId, content: [{ text: "31°C" }] } }));
  messages.push({ role: "assistant", content: kept }, { role: "user", content: results });
}
