// The audience builder's form, which stands for a rule.

import { findLabels, offer } from "./picker.js";

const LIMITS = { category: ["within_days", "min_views", "min_weight"], audience: [], look_alike: ["size"] };
const form = document.getElementById("rule");
const rows = document.getElementById("conditions");

function formOf(rule) {
  if (rule.category || rule.kind || rule.store) return "category";
  return ["audience", "look_alike"].find((name) => rule[name]);
}

function findAudiences(text) {
  const names = [...document.querySelectorAll("#audiences [data-name]")].map(({ dataset }) => dataset.name);
  return names.filter((name) => name.toLowerCase().includes(text.trim().toLowerCase()));
}

export function addCondition(rule = {}) {
  const row = document.getElementById("condition").content.firstElementChild.cloneNode(true);
  const fields = row.elements;
  const inner = rule.not ?? rule;
  const chosen = formOf(inner) ?? "category";
  const values = { ...inner, sense: rule.not ? "not" : "", value: inner[chosen] };
  for (const field of fields) field.value = values[field.name] ?? field.value;
  [...fields.form.options].find(({ value, dataset }) => value === chosen && dataset.kind === inner.kind).selected = true;
  offer(fields.value, (text) => (fields.form.value === "category" ? findLabels(text, true) : findAudiences(text)));
  fields.form.onchange = () => {
    for (const limits of row.querySelectorAll("[data-for]")) limits.hidden = limits.dataset.for !== fields.form.value;
  };
  fields.form.onchange();
  row.querySelector("[data-remove]").onclick = () => {
    row.remove();
    form.dispatchEvent(new Event("input"));
  };
  rows.append(row);
  return row;
}

export function writeRule(rule) {
  const parts = rule.all ?? rule.any ?? [rule];
  if (!parts.every((part) => formOf(part.not ?? part))) {
    throw new Error("This rule is nested deeper than the form goes: edit it as a file.");
  }
  rows.replaceChildren();
  parts.forEach((part) => addCondition(part));
  form.elements.join.value = rule.any ? "any" : "all";
}

function refuse(field, message) {
  field.ariaInvalid = "true";
  throw new Error(message);
}

function readNumber(field) {
  const text = field.value.trim();
  const { field: name, max } = field.dataset;
  if (!max) {
    const weight = Number(text.replace(",", "."));
    return weight >= 0 && weight <= 1 ? weight : refuse(field, `${name} is a number from 0 to 1, such as 0.5.`);
  }
  const fits = /^\d+$/.test(text) && text >= 1 && text <= Number(max);
  const or = field.required ? "" : ", or empty for no limit";
  return fits ? Number(text) : refuse(field, `${name} is one whole number from 1 to ${Number(max).toLocaleString("en")}${or}.`);
}

function readCondition({ elements: fields }) {
  const chosen = fields.form.value;
  const filled = LIMITS[chosen].filter((name) => fields[name].value.trim() || fields[name].required);
  const limits = filled.map((name) => [name, readNumber(fields[name])]);
  const narrowing = chosen === "category" ? { kind: fields.form.selectedOptions[0].dataset.kind, store: fields.store.value } : {};
  const subject = Object.entries({ [chosen]: fields.value.value, ...narrowing }).filter(([, text]) => text?.trim());
  const rule = Object.fromEntries([...subject.map(([name, text]) => [name, text.trim()]), ...limits]);
  if (rule.min_weight && !rule.category) refuse(fields.value, "A weight needs a category: choose one.");
  if (subject.length) return [fields.sense.value ? { not: rule } : rule];
  if (!limits.length && !fields.sense.value) return []; // a row that was added and left alone
  return refuse(fields.value, `Choose ${chosen === "category" ? "a category" : "an audience"}, or remove this condition.`);
}

// Nothing if the form is empty. A field that cannot be read is marked, and throws an Error that names it.
export function readRule() {
  for (const field of form.elements) field.ariaInvalid = null;
  const parts = [...rows.children].flatMap(readCondition);
  return parts.length > 1 ? { [form.elements.join.value]: parts } : parts[0];
}

// The server's refusal of a rule, in the form's own words where it is about one field.
export function explained({ message, reason }) {
  const row = [...rows.children].find(({ elements }) => message.includes(`'${elements.value.value.trim()}'`));
  if (row) row.elements.value.ariaInvalid = "true";
  if (!row || reason !== "NOT_FOUND") return message;
  const what = row.elements.form.value === "category" ? "category" : "audience";
  return `No ${what} is named “${row.elements.value.value.trim()}”. Type any part of its name, and pick it from the list.`;
}
