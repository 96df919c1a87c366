// A table of things to decide. Each decision is sent at once, and the row is then drawn as it stands on the server.

import { element, redrawn } from "./api.js";
import { findLabels, offer } from "./picker.js";

export const link = (textContent, onclick) => element("button", { className: "link", textContent, onclick });

export class Decisions {
  // `queryOf` gives the query of a page with just that row. `decide` takes a row and a label, and gives what to say.
  constructor(queryOf, decide) {
    Object.assign(this, { queryOf, decide });
    for (const row of document.querySelectorAll(".decisions tbody")) this.#wire(row);
  }

  choose(row, label) {
    return this.change(row, () => this.decide(row, label));
  }

  // A refusal redraws the row too, so that a stale tab shows what a colleague decided.
  change(row, work) {
    return this.attempt(row, async () => {
      const outcome = await work().catch((error) => error);
      if (!(outcome instanceof Error) || outcome.reason === "CONFLICT") await this.#redraw(row);
      if (outcome instanceof Error) throw outcome;
      return outcome;
    });
  }

  async attempt(row, work) {
    const say = (className, parts) => {
      const output = Object.assign(row.querySelector("output"), { className });
      output.replaceChildren(...parts);
      return output;
    };
    say("quiet", ["Working…"]);
    row.inert = true;
    const output = await work().then((parts) => say("quiet", parts), ({ message }) => say("warning", [message]));
    row.inert = false;
    output.focus();
  }

  async #redraw(row) {
    const fresh = await redrawn(".decisions tbody", this.queryOf(row));
    if (!fresh) return;
    row.replaceChildren(...fresh.children);
    Object.assign(row.dataset, fresh.dataset);
    this.#wire(row);
  }

  #wire(row) {
    for (const button of row.querySelectorAll("[data-label]")) button.onclick = () => this.choose(row, button.dataset.label);
    const form = row.querySelector("form");
    if (!form) return;
    offer(form.elements.label, findLabels);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.choose(row, form.elements.label.value);
    };
  }
}
