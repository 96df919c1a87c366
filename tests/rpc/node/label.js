// A Node.js client that knows only the protos: node label.js HOST:PORT TLS_FOLDER URL
import { readFileSync } from "node:fs";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { ExtractorService } from "./aislemap/v1/extractor_pb.js";
import { LabelerService } from "./aislemap/v1/labeler_pb.js";

const [endpoint, tls, url] = process.argv.slice(2);
const [ca, cert, key] = ["ca.crt", "tls.crt", "tls.key"].map((name) => readFileSync(`${tls}/${name}`));
const transport = createGrpcTransport({
  baseUrl: `https://${endpoint}`,
  nodeOptions: { ca, cert, key },
  defaultTimeoutMs: 30_000,
});

const { items } = await createClient(ExtractorService, transport).extractUrl({ url });
const { outcomes } = await createClient(LabelerService, transport).batchGetLabels({
  items: items.itemIds.map((itemId) => ({ store: items.store, itemId })),
});
for (const { outcome } of outcomes) {
  console.log(outcome.case === "label" ? outcome.value.label : outcome.value.reason);
}
