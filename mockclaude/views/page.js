const main = document.getElementById("conversations");
const summary = document.getElementById("summary");
let version = "";
let shown = new Map();

// An unchanged conversation keeps its element, and with it the reader's selection and scroll position.
function showSections(sections) {
  const next = new Map();
  for (const html of sections) {
    let element = shown.get(html);
    if (!element) {
      const template = document.createElement("template");
      template.innerHTML = html; // made and escaped by the server
      element = template.content.firstElementChild;
      if (document.getElementById(element.id)?.open === false) element.open = false;
    }
    next.set(html, element);
  }
  for (const [html, element] of shown) if (!next.has(html)) element.remove();
  [...next.values()].forEach((element, index) => {
    if (main.children[index] !== element) main.insertBefore(element, main.children[index] ?? null);
  });
  shown = next;
}

function showSessions(names) {
  const links = names.map((name) => {
    const link = document.createElement("a");
    link.href = `${name ? `/_session/${name}` : ""}/_mockclaude/${location.search}`;
    link.textContent = name || "default";
    return link;
  });
  document.getElementById("sessions").replaceChildren(...(links.length > 1 ? links : []));
}

async function refresh() {
  try {
    const query = new URLSearchParams(location.search);
    query.set("version", version);
    const view = await (await fetch(`view?${query}`)).json();
    if (view.version !== version) {
      showSections(view.sections);
      showSessions(view.sessions);
      summary.textContent = view.summary;
      version = view.version;
    }
  } catch {
    summary.textContent = "The server is not answering";
    version = "";
  }
  setTimeout(refresh, 500);
}

refresh();
