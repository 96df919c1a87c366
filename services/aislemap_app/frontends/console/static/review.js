// The review queue: each decision is sent at once, and can be undone in place.

import { call } from "./api.js";

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

async function attempt(row, work) {
  const output = row.querySelector("output");
  output.className = "quiet";
  output.textContent = "Working…";
  row.inert = true;
  try {
    output.replaceChildren(...(await work({ store: row.dataset.store, category: row.dataset.category })));
  } catch (error) {
    output.className = "warning";
    output.textContent = error.message;
  }
  row.inert = false;
}

// An empty label withdraws the decision.
const decide = (row, label) =>
  attempt(row, async (path) => {
    const { moved, relabelled_items: items } = await call("correct", { ...path, label });
    row.classList.toggle("decided", label !== "");
    if (moved.length) {
      const levels = moved[0].after.label.split(" > ");
      const [name, above] = row.querySelectorAll(".label bdi");
      name.textContent = levels.pop();
      above.textContent = levels.join(" › ");
    }
    if (!label) return [];
    const undo = element("button", { className: "link", textContent: "Undo", onclick: () => decide(row, "") });
    return [moved.length ? `Corrected. Items relabelled: ${items.toLocaleString("en")}. ` : "Kept. ", undo];
  });

const explain = (row) =>
  attempt(row, async (path) => {
    const { flow, evidence, runners_up: others } = await call("explain", path);
    const lines = {
      "Words move": flow.slice(0, 6).map((each) => `${each.source_word} → ${each.target_word}`),
      Evidence: evidence.map((each) => `${each.name} ${each.value.toFixed(2)}`),
    };
    const runnerUp = ({ target, score }) =>
      element("button", {
        className: "link runner-up",
        textContent: `Runner-up: ${target} (${Math.round(100 * score)}%)`,
        disabled: !row.querySelector("form"),
        onclick: () => decide(row, target),
      });
    return Object.entries(lines)
      .filter(([, parts]) => parts.length)
      .map(([name, parts]) => element("p", { textContent: `${name}: ${parts.join("; ")}` }))
      .concat(others.map(runnerUp));
  });

for (const row of document.querySelectorAll("#review tbody")) {
  for (const button of row.querySelectorAll("[data-label]")) button.onclick = () => decide(row, button.dataset.label);
  row.querySelector("[data-explain]").onclick = () => explain(row);
  row.onsubmit = (event) => {
    event.preventDefault();
    decide(row, event.target.elements.label.value);
  };
}
