// The selected request's details. A part is fetched when it is opened, and stays open from request to request.

const details = byId("details");
const openParts = new Set(["parameters"]);
const wide = matchMedia("(min-width: 1100px)");

async function loadPart(part) {
  const { key, stamp } = part.parentElement;
  if (part.loaded === stamp) return;
  part.loaded = stamp;
  try {
    const response = await call("part", { request: key, name: part.dataset.part });
    const { html } = await response.json();
    if (html !== part.html && part.loaded === stamp) part.lastElementChild.innerHTML = part.html = html;
  } catch (error) {
    part.loaded = part.html = null;
    part.lastElementChild.textContent = error instanceof Refused ? error.message : "The server is not answering.";
  }
}

details.addEventListener(
  "toggle",
  ({ target }) => {
    if (!target.dataset.part || !target.isConnected) return;
    if (target.open) loadPart(target);
    openParts[target.open ? "add" : "delete"](target.dataset.part);
  },
  true,
);

// Beside the conversation where there is room, and otherwise under the request and its findings.
function placeDetails() {
  const line = [...document.querySelectorAll(".step.selected > :is(.request, .changes, .finding)")].at(-1);
  if (wide.matches || !line) {
    if (details.parentElement !== byId("panes")) byId("panes").append(details);
  } else if (line.nextElementSibling !== details) line.after(details);
}

function showDetails(piece) {
  const isWhole = reconcile(details, piece ? [piece] : []);
  details.hidden = !piece;
  for (const part of details.querySelectorAll(".part")) {
    part.open ||= openParts.has(part.dataset.part);
    if (part.open) loadPart(part);
  }
  placeDetails();
  return isWhole;
}

wide.addEventListener("change", placeDetails);

async function downloadScenario(request) {
  try {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await call("scenario", { request })).blob());
    link.download = "scenario.yaml";
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  } catch (error) {
    toast(error instanceof Refused ? error.message : "The server is not answering.");
  }
}
