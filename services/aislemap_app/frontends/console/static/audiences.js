// The audiences' page: a draft that is sized as it is typed, and the saved ones. Nothing here clears the draft.

import { call, element, post, redrawn } from "./api.js";
import { addCondition, explained, readRule, writeRule } from "./rule-form.js";

const PAUSE_MS = 200;
const SUFFIXES = { csv: "csv", parquet: "parquet", openrtb: "jsonl" };
const byId = (id) => document.getElementById(id);
const { minShown, minExported } = byId("builder").dataset;
const rowOf = (name) => [...document.querySelectorAll("#audiences [data-name]")].find((row) => row.dataset.name === name);
let editing = {}; // the name and revision of the audience that the draft came from
let timer;
let asked = 0;

function changed() {
  byId("size").classList.add("stale");
  byId("saved").textContent = "";
  clearTimeout(timer);
  timer = setTimeout(measure, PAUSE_MS, ++asked);
}

function described({ members, population, as_of: day, age_days: age }) {
  return [
    population && `of ${population.toLocaleString("en")} subscribers`,
    `on data as of ${day}, ${age ? `${age.toLocaleString("en")} day${age === 1 ? "" : "s"} old` : "today"}`,
    members < minExported && `Too small to export: that needs ${minExported} members.`,
  ].filter(Boolean).join("\n");
}

async function measure(question) {
  let rule, size, failure;
  try {
    rule = readRule();
    size = rule && (await call("audiences/size", rule));
  } catch (error) {
    failure = error;
  }
  if (question !== asked) return; // a later change has its own answer coming
  byId("json").textContent = rule ? JSON.stringify(rule, null, 2) : "";
  byId("size").textContent = size ? (size.members?.toLocaleString("en") ?? `<${minShown}`) : "–";
  byId("size").classList.remove("stale");
  byId("share").value = size ? size.members / (size.population ?? 1) : 0;
  byId("about").textContent = size ? described(size) : failure ? "" : "Choose a category.";
  byId("problem").textContent = failure ? explained(failure) : "";
}

const refresh = async () => byId("audiences").replaceWith(await redrawn("#audiences"));

async function save(name, replaces = name === editing.name ? editing.revision : 0) {
  const rule = readRule();
  if (!rule) throw new Error("Choose a category first.");
  try {
    editing = await call("audiences/save", { name, rule, replaces });
  } catch (error) {
    if (error.reason !== "CONFLICT") throw error;
    await refresh();
    const theirs = rowOf(name);
    const question = theirs ? `Its rule is: ${theirs.cells[1].innerText}\n\nReplace it with yours?` : "Save yours all the same?";
    if (!confirm(`${error.message}\n${question}`)) throw error;
    return save(name, Number(theirs?.dataset.revision ?? 0));
  }
  await refresh();
  byId("problem").textContent = "";
  byId("saved").textContent = `Saved “${name}”.`;
}

function edit({ name, revision }, rule) {
  writeRule(rule);
  editing = { name, revision: Number(revision) };
  byId("save").elements.audience.value = name;
  byId("rule").elements.join.focus();
  changed();
}

async function rename({ name }) {
  const wanted = prompt(`A new name for “${name}”`, name);
  if (wanted === null) return;
  const renamed = await call("audiences/rename", { name, new_name: wanted });
  if (editing.name === name) byId("save").elements.audience.value = editing.name = renamed.name;
  await refresh();
  rowOf(renamed.name)?.querySelector("[data-rename]").focus();
}

async function remove({ name, revision }) {
  if (!confirm(`Delete the audience “${name}”?`)) return;
  await call("audiences/delete", { name, replaces: Number(revision) });
  if (editing.name === name) editing = {};
  await refresh();
}

async function download({ name }, { recipient, format, changes }) {
  const response = await post("audiences/export", { name, recipient: recipient.value, format: format.value, changes: changes.checked });
  const { as_of: day, added, removed } = JSON.parse(response.headers.get("Aislemap-Summary"));
  const file = `${name}${changes.checked ? " changes" : ""} ${day}.${SUFFIXES[format.value]}`;
  element("a", { href: URL.createObjectURL(await response.blob()), download: file }).click();
  const rows = changes.checked ? `${added} to add and ${removed} to remove` : `${added} members`;
  return `${rows}, on data as of ${day}.`;
}

async function onRow(event, work) {
  event.preventDefault();
  const { dataset } = event.target.closest("[data-name]");
  const say = (textContent, className) => Object.assign(rowOf(dataset.name)?.querySelector("output") ?? byId("problem"), { textContent, className });
  try {
    const said = await work(dataset);
    if (said) say(said, "quiet");
  } catch (error) {
    if (error.reason === "CONFLICT") await refresh();
    say(error.message, "warning");
  }
}

document.addEventListener("click", (event) => {
  const { dataset } = event.target;
  if (dataset.rule) onRow(event, (audience) => edit(audience, JSON.parse(dataset.rule)));
  else if ("rename" in dataset) onRow(event, rename);
  else if ("delete" in dataset) onRow(event, remove);
});
document.addEventListener("submit", (event) => {
  const { id, dataset, elements } = event.target;
  event.preventDefault();
  if ("export" in dataset) onRow(event, (audience) => download(audience, elements));
  if (id === "save") save(elements.audience.value.trim()).catch((error) => (byId("problem").textContent = explained(error)));
});
byId("rule").oninput = changed;
byId("add").onclick = () => addCondition().elements.value.focus();
addCondition();
