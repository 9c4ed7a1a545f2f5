"use strict";

const byId = (id) => document.getElementById(id);
const isServed = "served" in document.body.dataset;
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Strings become text nodes: nothing here parses markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

function button(className, label, onclick) {
  return Object.assign(element("button", className, label), { type: "button", onclick });
}

function folded(summary, ...content) {
  return element("details", "", element("summary", "", summary), content);
}

/** Keeps the value, if one is given, and returns the one that is kept. */
function remembered(name, value) {
  try {
    if (value) localStorage.setItem(`agentlens-${name}`, value);
    return localStorage.getItem(`agentlens-${name}`);
  } catch {
    return value; // A sandboxed artifact viewer has no storage.
  }
}

document.documentElement.dataset.theme = remembered("theme") ?? "";
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = remembered("theme", isDark ? "light" : "dark");
});

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time")) time.textContent = localTime.format(new Date(time.dateTime));

for (const swap of document.querySelectorAll("button.swap")) {
  const { baseline, candidate } = swap.form;
  swap.onclick = () => ([baseline.value, candidate.value] = [candidate.value, baseline.value]);
}
