"use strict";
// What the other scripts share. All HTML comes from the server, which has escaped it; the rest is set as text.

const byId = (id) => document.getElementById(id);
const home = document.querySelector("header").dataset.session;
const token = new URLSearchParams(location.search).get("token");
const sessionPath = (name) => (name ? `/_session/${name}` : "");
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

class Refused extends Error {}

async function call(route, parameters = {}, options = {}) {
  const query = new URLSearchParams({ ...parameters, ...(token && { token }) });
  const response = await fetch(`${route}?${query}`, { signal: AbortSignal.timeout(15000), ...options });
  if (!response.ok) throw new Refused((await response.json()).error.message);
  return response;
}

// Writing the same text again would lose a selection in it.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function offer(element, text) {
  element.hidden = !text;
  if (text) setText(element, text);
}

function fromHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

let toastTimer;
function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 5000);
}

// Brings an element up to date, keeping each child that has not changed: a reply can arrive under a selection.
function amend(element, fresh) {
  element.className = fresh.className;
  const sources = [...fresh.children].map((child) => child.outerHTML);
  const old = [...element.children].filter((child) => child.source);
  const children = [...fresh.children].map((child, index) => {
    const at = old.findIndex((each) => each.source === sources[index]);
    return at < 0 ? Object.assign(child, { source: sources[index] }) : old.splice(at, 1)[0];
  });
  for (const child of old) child.remove();
  place(element, children);
}

// Moves as little as it can, since moving an element loses its focus and scroll.
function place(parent, children) {
  let next = parent.firstElementChild;
  for (const child of children) {
    if (next?.id === "details") next = next.nextElementSibling;
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// Makes `parent` hold the pieces, each [key, stamp, content]. Returns false if it lacks one that came with no content.
function reconcile(parent, pieces, make = fromHtml) {
  const old = new Map([...parent.children].map((child) => [child.key, child]));
  if (pieces.some(([key, , content]) => content === null && !old.has(key))) return false;
  const children = pieces.map(([key, stamp, content]) => {
    let element = old.get(key);
    old.delete(key);
    if (!element) {
      element = make(content);
      for (const child of element.children) child.source = child.outerHTML;
    } else if (content !== null && element.stamp !== stamp) amend(element, make(content));
    return Object.assign(element, { key, stamp });
  });
  for (const child of old.values()) child.remove();
  place(parent, children);
  return true;
}

// The first `fixed` options stay, and so does the chosen one.
function setOptions(select, values, fixed, label = (value) => value) {
  const chosen = select.value;
  if (select.selectedIndex >= fixed && !values.includes(chosen)) values = [...values, chosen];
  if (select.shown === JSON.stringify(values)) return;
  select.shown = JSON.stringify(values);
  select.length = fixed;
  for (const value of values) select.add(new Option(label(value), value, false, value === chosen));
}

async function copy(pre) {
  try {
    await navigator.clipboard.writeText(pre.textContent);
    toast("Copied");
  } catch {
    // A page that is not on localhost has no clipboard.
    for (const box of pre.parentElement.querySelectorAll("input")) box.checked = true;
    getSelection().selectAllChildren(pre);
    toast(document.execCommand("copy") ? "Copied" : "Selected. Copy it with the keyboard");
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target.parentElement.querySelector("pre"));
});
