// Queueing and removing replies, through the same control routes that programs use.

const queueDialog = byId("queue");
const queueForm = queueDialog.querySelector("form");
const queueFields = queueForm.elements;
const waitingList = byId("waiting").querySelector("ol");
let isQueueing = false;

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

function showWaiting({ queued, waiting }) {
  setText(byId("open-queue"), `Queue a reply${queued ? ` (${queued} waiting)` : ""}`);
  const heading = byId("waiting").firstElementChild;
  const hadFocus = waitingList.contains(document.activeElement);
  setText(heading, `${queued} waiting${waiting.length < queued ? `, ${waiting.length} shown` : ""}`);
  reconcile(waitingList, waiting);
  byId("waiting").hidden = !queued;
  if (hadFocus && !waitingList.contains(document.activeElement)) (queued ? heading : byId("close-queue")).focus();
}

async function control(session, route, body) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const response = await call(`${sessionPath(session)}/_mockclaude/${route}`, {}, options);
  return response.json();
}

function showQueueError(error) {
  const isOurs = error instanceof Refused || error instanceof SyntaxError;
  byId("queue-error").textContent = isOurs ? error.message : "The server is not answering.";
}

queueFields.kind.addEventListener("change", showReplyKind);
byId("close-queue").addEventListener("click", () => queueDialog.close());
queueForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isQueueing) return;
  isQueueing = true;
  try {
    const reply = REPLY_KINDS[queueFields.kind.value].reply(queueFields.content.value);
    const session = queueFields.session.value;
    const { queued } = await control(session, "replies", { replies: [reply] });
    toast(`Queued. ${queued} waiting${session && ` in session ${session}`}`);
    queueFields.content.value = "";
    queueDialog.close();
  } catch (error) {
    showQueueError(error);
  } finally {
    isQueueing = false;
  }
});
waitingList.addEventListener("click", async ({ target, detail }) => {
  // By the second click of a double click, the next reply can be under the pointer.
  if (!target.matches("button") || detail > 1) return;
  const [session, id] = target.parentElement.key.split("/");
  byId("queue-error").textContent = "";
  await control(session, "unqueue", { id }).catch(showQueueError);
  poll();
});
