// The category tree as a squarified treemap, two levels at a time. Names go into the page only as text.

const HEADING = 24;
const FULL_COLOUR_CHANGE = 0.5;

function readTree(rows) {
  const nodes = new Map([["", { name: "All categories", children: [] }]]);
  for (const [id, parentId, name, count, change] of rows) {
    const parent = nodes.get(parentId) ?? nodes.get("");
    nodes.set(id, { name, count, change, parent, children: [] });
    parent.children.push(nodes.get(id));
  }
  return nodes.get("");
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

function tile(node, [left, top, width, height], className) {
  const figures = [node.count.toLocaleString("en"), ...(node.change === null ? [] : [signedPercent.format(node.change)])];
  const path = lineage(node).slice(1).map((each) => each.name).join(" › ");
  const title = `${path}\n${figures.join(" subscribers, ")}${node.change === null ? " subscribers" : ""}`;
  const button = element("button", { className, title, onclick: () => show(node.children.length ? node : node.parent) });
  if (width > 44 && height > 20) button.append(element("bdi", { textContent: node.name }));
  if (width > 64 && (height > 44 || className === "group")) button.append(element("small", { textContent: figures.join("  ") }));
  for (const [name, pixels] of Object.entries({ left, top, width, height })) button.style[name] = `${pixels}px`;
  button.style.setProperty("--tone", node.change < 0 ? "var(--falling)" : "var(--rising)");
  button.style.setProperty("--strength", Math.min(Math.abs(node.change) / FULL_COLOUR_CHANGE, 1));
  return button;
}

function show(node) {
  shown = node;
  const tiles = [];
  for (const [child, [x, y, width, height]] of squarify(node.children, [0, 0, map.clientWidth, map.clientHeight])) {
    if (child.children.length && height > 3 * HEADING && width > 60) {
      tiles.push(tile(child, [x, y, width, HEADING], "group"));
      const inside = squarify(child.children, [x + 1, y + HEADING, width - 2, height - HEADING - 1]);
      for (const [inner, box] of inside) tiles.push(tile(inner, box, "tile"));
    } else {
      tiles.push(tile(child, [x, y, width, height], "tile"));
    }
  }
  map.replaceChildren(...tiles);
  const crumb = (each) =>
    element("button", { className: "link", textContent: each.name, disabled: each === node, onclick: () => show(each) });
  document.getElementById("crumbs").replaceChildren(...lineage(node).map(crumb));
}

const map = document.getElementById("treemap");
let shown = map && readTree(JSON.parse(document.getElementById("tiles").textContent));
if (map) new ResizeObserver(() => show(shown)).observe(map);
