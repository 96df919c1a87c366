// A text field that offers the names which hold what is typed, for the mouse and for the keyboard.

import { call, element } from "./api.js";

let count = 0;

export const findLabels = (text, forRule = false) => call("labels", { text, for_rule: forRule });

// `find` gives the names for a text. Picking one fires `input`, as typing does.
export function offer(input, find) {
  const list = element("ul", { id: `offers-${++count}`, role: "listbox", hidden: true });
  let searching = Promise.resolve();
  let active = 0;
  Object.assign(input, { role: "combobox", autocomplete: "off", ariaAutoComplete: "list", ariaExpanded: "false" });
  input.setAttribute("aria-controls", list.id);
  input.after(list);

  function show(names) {
    const option = (name, at) => element("li", { id: `${list.id}-${at}`, role: "option", textContent: name });
    list.replaceChildren(...names.map(option));
    list.hidden = !names.length;
    input.ariaExpanded = String(!list.hidden);
    move(Math.max(names.indexOf(input.value.trim()), 0));
  }

  function move(to) {
    const options = [...list.children];
    active = (to + options.length) % (options.length || 1);
    options.forEach((option, at) => (option.ariaSelected = String(at === active)));
    input.setAttribute("aria-activedescendant", options[active]?.id ?? "");
    options[active]?.scrollIntoView({ block: "nearest" });
  }

  function pick(option) {
    input.value = option.textContent;
    show([]);
    input.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: "picked" }));
  }

  async function search() {
    const text = input.value;
    const names = text.trim() ? await Promise.resolve(find(text)).catch(() => []) : [];
    if (text === input.value && document.activeElement === input) show(names);
  }

  async function enter() {
    await searching;
    const option = list.children[active];
    if (option && option.textContent !== input.value.trim()) return pick(option);
    show([]);
    input.form.requestSubmit();
  }

  const keys = { ArrowDown: () => move(active + 1), ArrowUp: () => move(active - 1), Escape: () => show([]), Enter: enter };
  input.addEventListener("input", ({ detail }) => detail !== "picked" && (searching = search()));
  input.addEventListener("blur", () => show([]));
  input.addEventListener("keydown", (event) => {
    if (event.isComposing || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // the field keeps the focus
  list.addEventListener("click", ({ target }) => target.role === "option" && pick(target));
  if (document.activeElement === input) searching = search(); // typing began before this script had loaded
}
