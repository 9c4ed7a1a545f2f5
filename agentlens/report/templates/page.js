"use strict";

const byId = (id) => document.getElementById(id);

/** Strings become text nodes: nothing here parses markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

function rememberedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem("agentlens-theme", chosen);
    return localStorage.getItem("agentlens-theme");
  } catch {
    return chosen; // A sandboxed artifact viewer has no storage.
  }
}

document.documentElement.dataset.theme = rememberedTheme() ?? "";
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = rememberedTheme(isDark ? "light" : "dark");
});
