// The category tree as a squarified treemap, two levels at a time, or as a list. Names go into the page only as text.
// The place and the view are in the address, after the #. The report holds this file, so it imports nothing.

const HEADING = 24;
const ID_DIGITS = 3;
const FULL_COLOUR_CHANGE = 0.5;

function readTree(rows) {
  const nodes = new Map([["", { id: "", name: "All categories", children: [] }]]);
  for (const [id, parentId, name, count, change] of rows) {
    const parent = nodes.get(parentId) ?? nodes.get("");
    nodes.set(id, { id, name, count, change, parent, children: [] });
    parent.children.push(nodes.get(id));
  }
  return nodes;
}

// Fills the shorter side a row at a time, and ends a row when one more tile would make its tiles less square.
function* squarify(nodes, [x, y, width, height]) {
  const sorted = [...nodes].sort((a, b) => b.count - a.count);
  const scale = (width * height) / sorted.reduce((sum, node) => sum + node.count, 0);
  const areas = sorted.map((node) => node.count * scale);
  for (let first = 0, end; first < sorted.length; first = end) {
    const side = Math.min(width, height);
    const worst = (sum, smallest) => Math.max((side ** 2 * areas[first]) / sum ** 2, sum ** 2 / (side ** 2 * smallest));
    let sum = areas[first];
    for (end = first + 1; end < sorted.length; sum += areas[end++]) {
      if (worst(sum + areas[end], areas[end]) > worst(sum, areas[end - 1])) break;
    }
    const depth = sum / side;
    const upright = width >= height;
    for (let at = first, along = 0; at < end; along += areas[at++] / depth) {
      const length = areas[at] / depth;
      yield [sorted[at], upright ? [x, y + along, depth, length] : [x + along, y, length, depth]];
    }
    [x, y, width, height] = upright ? [x + depth, y, width - depth, height] : [x, y + depth, width, height - depth];
  }
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const lineage = (node) => (node.parent ? [...lineage(node.parent), node] : [node]);
const signedPercent = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero" });
const byId = (id) => document.getElementById(id);
const place = () => new URLSearchParams(location.hash.slice(1));
const change = (node) => (node.change === null ? "" : signedPercent.format(node.change));

function go(name, value) {
  const next = place();
  if (value) next.set(name, value);
  else next.delete(name);
  location.hash = next;
}

function opener(node, properties) {
  const button = element("button", { onclick: () => go("at", (node.children.length ? node : node.parent).id), ...properties });
  button.dataset.id = node.id;
  return button;
}

function tile(node, [left, top, width, height], className) {
  const count = node.count.toLocaleString("en");
  const path = lineage(node).slice(1).map((each) => each.name).join(" › ");
  const title = `${path}\n${[`${count} subscribers`, change(node)].filter(Boolean).join(", ")}`;
  const button = opener(node, { className, title, ariaLabel: title });
  if (width > 44 && height > 20) button.append(element("bdi", { textContent: node.name }));
  if (width > 64 && (height > 44 || className === "group")) button.append(element("small", { textContent: `${count}  ${change(node)}`.trim() }));
  for (const [name, pixels] of Object.entries({ left, top, width, height })) button.style[name] = `${pixels}px`;
  button.style.setProperty("--tone", node.change < 0 ? "var(--falling)" : "var(--rising)");
  button.style.setProperty("--strength", Math.min(Math.abs(node.change) / FULL_COLOUR_CHANGE, 1));
  return button;
}

function* tiles(node) {
  for (const [child, [x, y, width, height]] of squarify(node.children, [0, 0, map.clientWidth, map.clientHeight])) {
    if (child.children.length && height > 3 * HEADING && width > 60) {
      yield tile(child, [x, y, width, HEADING], "group");
      const inside = squarify(child.children, [x + 1, y + HEADING, width - 2, height - HEADING - 1]);
      for (const [inner, box] of inside) yield tile(inner, box, "tile");
    } else {
      yield tile(child, [x, y, width, height], "tile");
    }
  }
}

function listRow(node) {
  const row = element("tr");
  const name = element("bdi", { textContent: node.name });
  row.insertCell().append(node.children.length ? opener(node, { className: "link" }) : name);
  row.querySelector("button")?.append(name);
  row.append(element("td", { className: "number", textContent: node.count.toLocaleString("en") }));
  row.append(element("td", { className: `number ${node.change < 0 ? "falling" : "rising"}`, textContent: change(node) || "–" }));
  return row;
}

// In another period a category may have too few subscribers to show; then its nearest ancestor stands in.
function nearest(id) {
  return nodes.get(id)?.children.length || !id ? nodes.get(id) : nearest(id.slice(0, -ID_DIGITS));
}

function draw() {
  const node = nearest(place().get("at") ?? "");
  const isList = place().get("view") === "list";
  const focused = document.activeElement.dataset.id;
  for (const part of [map, ...document.querySelectorAll("[data-for-map]")]) part.hidden = isList;
  byId("list").hidden = !isList;
  map.replaceChildren(...(isList ? [] : tiles(node)));
  byId("list").tBodies[0].replaceChildren(...(isList ? [...node.children].sort((a, b) => b.count - a.count).map(listRow) : []));
  const crumb = (each) => opener(each, { className: "link", textContent: each.name, ariaCurrent: each === node ? "location" : null });
  byId("crumbs").replaceChildren(...lineage(node).map(crumb));
  for (const button of byId("views").children) button.ariaPressed = String((button.value === "list") === isList);
  for (const link of document.querySelectorAll("#periods a")) link.hash = location.hash;
  // The button that had the focus is gone. Its category is now a crumb or a tile, or else lies in the one shown.
  if (focused !== undefined) (document.querySelector(`#categories [data-id="${focused}"]`) ?? byId("crumbs").lastChild).focus();
}

const map = byId("treemap");
const nodes = map && readTree(JSON.parse(byId("tiles").textContent));
if (map) {
  for (const button of byId("views").children) button.onclick = () => go("view", button.value);
  addEventListener("hashchange", draw);
  new ResizeObserver(() => map.hidden || draw()).observe(map);
  draw();
}
