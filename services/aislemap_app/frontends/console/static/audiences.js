// The audience builder: a form that stands for a rule, sized as it is typed.

import { call } from "./api.js";

const PAUSE_MS = 200;
const LIMITS = { category: ["within_days", "min_views", "min_weight"], audience: [], look_alike: ["size"] };
const byId = (id) => document.getElementById(id);
const { minShown, minExported } = byId("audiences").dataset;
const form = byId("rule");
let timer;
let asked = 0;

function addCondition(rule = { category: "" }) {
  const row = byId("condition").content.firstElementChild.cloneNode(true);
  const inner = rule.not ?? rule;
  const kind = Object.keys(LIMITS).find((name) => name in inner);
  const values = { sense: rule.not ? "not" : "", kind, value: inner[kind], ...inner };
  for (const field of row.elements) field.value = values[field.name] ?? field.value;
  row.querySelector("[data-remove]").onclick = () => {
    row.remove();
    changed();
  };
  byId("conditions").append(row);
}

function readCondition({ elements: fields }) {
  const kind = fields.kind.value;
  const limits = LIMITS[kind].filter((name) => fields[name].value).map((name) => [name, fields[name].valueAsNumber]);
  const rule = { [kind]: fields.value.value.trim(), ...Object.fromEntries(limits) };
  return rule[kind] ? [fields.sense.value ? { not: rule } : rule] : [];
}

function readRule() {
  const parts = [...byId("conditions").children].flatMap(readCondition);
  return parts.length > 1 ? { [form.elements.join.value]: parts } : parts[0];
}

function changed() {
  for (const row of byId("conditions").children) {
    const kind = row.elements.kind.value;
    row.elements.value.setAttribute("list", kind === "category" ? "labels" : "names");
    for (const limits of row.querySelectorAll("[data-for]")) limits.hidden = limits.dataset.for !== kind;
  }
  byId("size").classList.add("stale");
  clearTimeout(timer);
  timer = setTimeout(measure, PAUSE_MS, readRule(), ++asked);
}

async function measure(rule, question) {
  byId("json").textContent = rule ? JSON.stringify(rule, null, 2) : "";
  let [size, share, about, problem] = ["–", 0, "Choose a category.", ""];
  try {
    if (rule) {
      const { members, population, as_of: day } = await call("audiences/size", rule);
      size = members?.toLocaleString("en") ?? `<${minShown}`;
      share = members / (population ?? 1);
      about = `${population ? `of ${population.toLocaleString("en")} subscribers\n` : ""}as of ${day}`;
      if (members < minExported) about += `\nAn export needs ${minExported} members.`;
    }
  } catch (error) {
    [about, problem] = ["", error.message];
  }
  if (question !== asked) return; // a later change has its own answer coming
  Object.assign(byId("size"), { textContent: size, className: "" });
  byId("share").value = share;
  byId("about").textContent = about;
  byId("problem").textContent = problem;
}

function edit(name, rule) {
  const parts = rule.all ?? rule.any ?? [rule];
  const fitsRow = (part) => Object.keys(LIMITS).some((kind) => kind in (part.not ?? part));
  if (!parts.every(fitsRow)) throw new Error("This rule is nested deeper than the form goes: edit it as a file.");
  byId("conditions").replaceChildren();
  parts.forEach(addCondition);
  form.elements.join.value = rule.any ? "any" : "all";
  byId("save").elements.audience.value = editing = name;
  changed();
}

async function save(name) {
  const rule = readRule();
  if (!rule) throw new Error("Choose a category first.");
  const isTaken = name !== editing && [...byId("names").options].some((option) => option.value === name);
  if (isTaken && !confirm(`Replace the audience “${name}”?`)) return;
  await call("audiences/save", { name, rule });
  location.reload();
}

async function remove(name) {
  if (!confirm(`Delete the audience “${name}”?`)) return;
  await call("audiences/delete", { name });
  location.reload();
}

const handler = (work) => async (event) => {
  event.preventDefault();
  try {
    await work(event.target);
  } catch (error) {
    byId("problem").textContent = error.message;
  }
  byId("builder").scrollIntoView({ block: "nearest" });
};

let editing = "";
form.oninput = changed;
form.onsubmit = handler(changed);
byId("add").onclick = () => addCondition();
byId("save")?.addEventListener("submit", handler(({ elements }) => save(elements.audience.value.trim())));
for (const row of document.querySelectorAll("#audiences [data-name]")) {
  const { name } = row.dataset;
  row.querySelector("[data-rule]")?.addEventListener("click", handler(({ dataset }) => edit(name, JSON.parse(dataset.rule))));
  row.querySelector("[data-delete]")?.addEventListener("click", handler(() => remove(name)));
}
addCondition();
