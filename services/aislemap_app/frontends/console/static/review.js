// The review of mappings.

import { call, element } from "./api.js";
import { Decisions, link } from "./decisions.js";

const pathOf = ({ dataset: { store, category } }) => ({ store, category });
const mappings = new Decisions(pathOf, decide);

// An empty label withdraws the decision.
async function decide(row, label) {
  const revision = await call("correct", { ...pathOf(row), label, seen: row.dataset.state });
  const undo = () => mappings.change(row, () => call("undo", { version: revision.version }).then(() => ["Undone."]));
  const relabelled = `Items relabelled: ${revision.relabelled_items.toLocaleString("en")}. `;
  const said = label ? (revision.moved.length ? `Corrected. ${relabelled}` : "Kept. ") : `Withdrawn. ${relabelled}`;
  return revision.can_undo ? [said, link("Undo", undo)] : [said];
}

async function explain(row) {
  const { flow, evidence, runners_up: others } = await call("explain", pathOf(row));
  const lines = {
    "Words move": flow.slice(0, 6).map((each) => `${each.source_word} → ${each.target_word}`),
    Evidence: evidence.map((each) => `${each.name.replaceAll("_", " ")} ${each.value.toFixed(2)}`),
  };
  const runnerUp = ({ target, score }) =>
    Object.assign(link(`Runner-up: ${target} (${Math.round(100 * score)}%)`, () => mappings.choose(row, target)), {
      className: "link runner-up",
      disabled: !row.querySelector("form"),
    });
  return Object.entries(lines)
    .filter(([, parts]) => parts.length)
    .map(([name, parts]) => element("p", { textContent: `${name}: ${parts.join("; ")}` }))
    .concat(others.map(runnerUp));
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest("[data-explain]")?.closest("tbody");
  if (row) mappings.attempt(row, () => explain(row));
});
