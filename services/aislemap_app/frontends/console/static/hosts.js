// The review of hosts.

import { call } from "./api.js";
import { Decisions, link } from "./decisions.js";

const hosts = new Decisions(({ dataset: { host } }) => ({ host }), async (row, category) => {
  const { host, state: before } = row.dataset;
  const after = await call("hosts/decide", { host, category, seen: before });
  const undo = () => hosts.change(row, () => call("hosts/decide", { host, category: before, seen: after }).then(() => ["Undone."]));
  return ["Done. ", link("Undo", undo)];
});
