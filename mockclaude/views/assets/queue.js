// Queueing a reply, through the same control route that programs use.

const queueDialog = byId("queue");
const queueForm = queueDialog.querySelector("form");
const queueFields = queueForm.elements;

const REPLY_KINDS = {
  text: { name: "Text", example: "It is 31°C in Paris.", reply: (content) => content },
  tool: {
    name: "Input, as JSON",
    example: '{"location": "Paris"}',
    reply: (content) => [{ tool_use: queueFields.tool.value, input: JSON.parse(content || "{}") }],
  },
  error: {
    name: "Message",
    example: "The API's own, if left empty",
    reply: (content) => ({ error: queueFields.status.valueAsNumber, message: content || null }),
  },
  json: { name: "One reply of a scenario", example: '{"content": "Half an ans", "fault": "drop"}', reply: JSON.parse },
};

function showReplyKind() {
  const kind = queueFields.kind.value;
  for (const label of queueForm.querySelectorAll("[data-kind]")) {
    label.hidden = label.control.disabled = label.dataset.kind !== kind;
  }
  byId("content-name").textContent = REPLY_KINDS[kind].name;
  queueFields.content.placeholder = REPLY_KINDS[kind].example;
  queueFields.content.required = kind === "text" || kind === "json";
}

function openQueue(sessions, chosen) {
  const names = [...new Set([chosen, home, ...sessions])].sort();
  queueFields.session.replaceChildren(...names.map((name) => new Option(name || "default", name)));
  queueFields.session.value = chosen;
  queueFields.session.parentElement.hidden = names.length < 2;
  byId("queue-error").textContent = "";
  showReplyKind();
  queueDialog.showModal();
}

queueFields.kind.addEventListener("change", showReplyKind);
byId("close-queue").addEventListener("click", () => queueDialog.close());
queueForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const body = JSON.stringify({ replies: [REPLY_KINDS[queueFields.kind.value].reply(queueFields.content.value)] });
    const route = `${sessionPath(queueFields.session.value)}/_mockclaude/replies`;
    const response = await call(route, {}, { method: "POST", body, headers: { "content-type": "application/json" } });
    toast(`Queued. ${(await response.json()).queued} waiting`);
    queueFields.content.value = "";
    queueDialog.close();
  } catch (error) {
    const isOurs = error instanceof Refused || error instanceof SyntaxError;
    byId("queue-error").textContent = isOurs ? error.message : "The server is not answering.";
  }
});
