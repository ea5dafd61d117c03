// The list and the conversation. Nothing that the reader is looking at moves unless they move it.

const POLL_EVERY = 500;
const ROWS = 100;
const EARLIER = 20;
const LATER = 100;
const filters = byId("filters");
const scroller = byId("scroller");
const stacked = matchMedia("(max-width: 720px)"); // the list is above the conversation, not beside it
const byName = new Intl.Collator("en", { numeric: true }).compare;
// `request` is SESSION/NUMBER. With no link to follow, the page picks the latest one once and stays on it.
// `refiltered` is set from a change of the filters until its answer is shown.
const state = { version: "", request: "", refiltered: "", rows: ROWS, earlier: EARLIER, later: LATER };
let view = { sessions: [] };
let latestPoll = 0;
let pollTimer;
let mustReveal = false;

async function poll() {
  clearTimeout(pollTimer);
  const ticket = ++latestPoll;
  const top = scroller.scrollTop > 0 ? byId("rows").firstElementChild?.key : "";
  let fresh, problem;
  try {
    fresh = await (await call("view", { ...Object.fromEntries(new FormData(filters)), ...state, top })).json();
  } catch (error) {
    problem = error instanceof Refused ? error.message : "The server is not answering";
  }
  if (ticket !== latestPoll) return;
  pollTimer = setTimeout(poll, POLL_EVERY);
  offer(byId("offline"), problem && `${problem}. This is what it last showed; the page keeps trying.`);
  document.title = problem ? "mockclaude: stopped" : "mockclaude: inspector";
  if (fresh && fresh.version !== state.version) show(fresh);
}

function change(changes = {}) {
  Object.assign(state, changes, { version: "" });
  poll();
}

function show(fresh) {
  view = fresh;
  state.version = view.version;
  showHeader();
  showSessions();
  showWaiting(view);
  showList();
  if (state.refiltered && view.selected !== state.request) forgetRequest();
  state.refiltered = "";
  if (!view.selected && state.request && !linkedRequest()) return change({ request: "" });
  const isOurPick = !state.request;
  if (!showConversation()) return change();
  if (mustReveal && view.selected) reveal();
  else if (isOurPick && !stacked.matches) document.querySelector(".step.selected")?.scrollIntoView({ block: "nearest" });
}

// The filters have left it out, so neither the page nor its address may lead back to it.
function forgetRequest() {
  state.request = "";
  mustReveal = false;
  if (location.hash) history.replaceState(null, "", location.pathname + location.search);
}

function showHeader() {
  setText(byId("summary"), view.summary);
  offer(byId("failing"), view.failing && `${view.failing} failing`);
  byId("empty").hidden = view.total > 0 || Boolean(view.selected);
  byId("unknown").hidden = !home || view.sessions.includes(home);
  const [count, html] = view.orphans;
  const orphans = byId("orphans");
  orphans.hidden = !count;
  setText(orphans.firstElementChild, `${plural(count, "failure")} from requests that are no longer kept`);
  if (orphans.source !== html) orphans.lastElementChild.innerHTML = orphans.source = html;
}

function sessionButton([name, { requests, failing, queued }]) {
  const button = document.createElement("button");
  Object.assign(button, { type: "button", value: name, className: failing ? "fails" : "" });
  const texts = [name || "default", failing ? `${failing} of ${requests} failing` : requests];
  if (queued) texts.push(`· ${queued} waiting`);
  for (const text of texts) {
    button.appendChild(document.createElement("span")).textContent = text;
  }
  return button;
}

function showSessions() {
  const select = filters.elements.session;
  setOptions(select, view.sessions, 1, (name) => name || "default");
  select.hidden = byId("sessions").hidden = !view.sessions.some(Boolean);
  const sessions = view.sessions.map((name) => [name, view.counts[name]]);
  sessions.sort(([a, one], [b, other]) => Boolean(other.failing) - Boolean(one.failing) || byName(a, b));
  reconcile(byId("sessions"), sessions.map((each) => [each[0], JSON.stringify(each), each]), sessionButton);
  const buttons = [...byId("sessions").children];
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === select.value);
  setTabStop(buttons, buttons.find((button) => button.value === select.value));
}

// A list is one stop for Tab, and the arrow keys move within it.
function setTabStop(elements, current) {
  const stop = elements.find((each) => each === document.activeElement) ?? current ?? elements[0];
  for (const element of elements) element.tabIndex = element === stop ? 0 : -1;
}

function showList() {
  for (const [name, values] of Object.entries(view.options)) setOptions(filters.elements[name], values, 1);
  const focused = document.activeElement;
  const isLeaving = focused.matches(".row") && view.older && !view.rows.some(([key]) => key === focused.key);
  reconcile(byId("rows"), isLeaving ? [...view.rows, [focused.key, focused.stamp, null]] : view.rows);
  const rows = [...byId("rows").children];
  const related = new Set(view.sections.map(([key]) => key));
  for (const row of rows) {
    row.classList.toggle("related", related.has(row.key));
    row.ariaCurrent = row.key === view.selected ? "true" : null;
  }
  setTabStop(rows, rows.find((row) => row.ariaCurrent));
  offer(byId("newer"), view.newer && `↑ ${view.newer} newer`);
  offer(byId("older"), view.older && `Show older (${view.older.toLocaleString("en")})`);
  byId("no-match").hidden = rows.length > 0 || !view.total;
}

function showConversation() {
  byId("gone").hidden = Boolean(view.selected) || !state.request;
  // A request that is pushed out while it is being read stays on the page.
  if (!view.selected && details.firstElementChild?.key === state.request) return true;
  byId("conversation").hidden = !view.selected;
  if (!reconcile(byId("steps"), view.sections)) return false;
  for (const step of byId("steps").children) step.classList.toggle("selected", step.key === view.selected);
  if (view.selected) {
    state.request = view.selected;
    const title = byId("conversation").querySelector("h2");
    if (title.source !== view.title) title.innerHTML = title.source = view.title;
    offer(byId("session"), view.session);
    const total = byId("conversation").querySelector(".total");
    setText(total, view.spent);
    byId("download").hidden = !view.scenario;
    offer(byId("earlier"), view.earlier && `Show earlier (${plural(view.earlier, "request")})`);
    offer(byId("later"), view.later && `Show later (${plural(view.later, "request")})`);
  }
  return showDetails(view.details);
}

// A link is #request-3 or #request-3-finding-1, after SESSION/ for another session. The default one is ~.
function linkedRequest() {
  const [, session = home, number] = location.hash.match(/^#(?:([\w.~-]+)\/)?request-(\d+)/) ?? [];
  return number ? `${session.replace("~", "")}/${number}` : "";
}

function reveal() {
  mustReveal = false;
  const target = byId(location.hash.slice(1)) ?? document.querySelector(".step.selected > .request");
  const step = target.closest(".step");
  step.scrollIntoView({ block: "nearest" });
  target.scrollIntoView({ block: "nearest" });
  if (!byId("rows").contains(document.activeElement)) target.focus({ preventScroll: true });
}

function followLink() {
  mustReveal = Boolean(linkedRequest());
  // Within one conversation, what is on the page stays there.
  const keys = [...byId("steps").children].map((step) => step.key);
  const at = keys.indexOf(linkedRequest());
  const [earlier, later] = [Math.max(at, EARLIER), Math.max(keys.length - at, LATER)];
  change({ request: linkedRequest(), refiltered: "", earlier, later });
}

function refilter() {
  scroller.scrollTop = 0;
  change({ rows: ROWS, request: linkedRequest(), refiltered: "yes" });
}

function moveWithArrows(event) {
  const from = event.target;
  const to = {
    ArrowDown: from.nextElementSibling,
    ArrowRight: from.nextElementSibling,
    ArrowUp: from.previousElementSibling,
    ArrowLeft: from.previousElementSibling,
    Home: from.parentElement.firstElementChild,
    End: from.parentElement.lastElementChild,
  }[event.key];
  if (!to || event.altKey || event.metaKey || from === event.currentTarget) return;
  event.preventDefault();
  to.focus();
  setTabStop([...to.parentElement.children]);
  if (to.href && !stacked.matches) location.replace(to.href);
}

function showHowToConnect() {
  const base = location.origin + sessionPath(home);
  const body = { model: "claude-opus-4-8", max_tokens: 1024, messages: [{ role: "user", content: "Hello" }] };
  byId("connect").textContent = `export ANTHROPIC_BASE_URL=${base}\nexport ANTHROPIC_API_KEY=\${ANTHROPIC_API_KEY:-any}`;
  byId("try").textContent = [
    `curl -g ${base}/v1/messages`,
    `-H "x-api-key: \${ANTHROPIC_API_KEY:-any}"`,
    "-H 'anthropic-version: 2023-06-01'",
    `--json '${JSON.stringify(body)}'`,
  ].join(" \\\n  ");
  byId("everything").href = `/_mockclaude/${location.search}`;
}

const onClick = (id, action) => byId(id).addEventListener("click", action);
onClick("older", () => change({ rows: state.rows + 5 * ROWS }));
onClick("newer", () => (scroller.scrollTop = 0));
onClick("earlier", () => change({ earlier: state.earlier + LATER }));
onClick("later", () => change({ later: state.later + LATER }));
onClick("download", () => downloadScenario(state.request));
onClick("failing", () => {
  for (const name of ["search", "rule", "model", "route"]) filters.elements[name].value = "";
  filters.elements.kind.value = "failing";
  refilter();
});
onClick("open-queue", () => {
  const chosen = filters.elements.session.value;
  openQueue(view.sessions, chosen === "*" ? (view.selected?.split("/")[0] ?? home) : chosen);
});
onClick("sessions", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  filters.elements.session.value = button.ariaPressed === "true" ? "*" : button.value;
  refilter();
});
byId("rows").addEventListener("keydown", moveWithArrows);
byId("sessions").addEventListener("keydown", moveWithArrows);
scroller.addEventListener("scroll", () => scroller.scrollTop === 0 && view.newer && change());
filters.addEventListener("input", refilter);
filters.addEventListener("submit", (event) => event.preventDefault());
filters.elements.search.addEventListener("keydown", (event) => {
  if (!["Enter", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  byId("rows").firstElementChild?.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox]), textarea") || queueDialog.open) return;
  event.preventDefault();
  filters.elements.search.focus();
});
addEventListener("hashchange", followLink);

if (home) filters.elements.session.add(new Option(home, home, true, true));
showHowToConnect();
followLink();
