"""Calls a server on the demo's home from an install of the client alone. The argument is the server's program."""

import importlib
import json
import pkgutil
import subprocess
import sys

import aislemap.client

for module in pkgutil.iter_modules(aislemap.client.__path__):
    importlib.import_module(f"aislemap.client.{module.name}")

with subprocess.Popen([sys.argv[1], "serve", "--port", "0"], stdout=subprocess.PIPE) as server:
    try:
        with aislemap.Client(json.loads(server.stdout.readline())["grpc"]) as client:
            found = client.extractor.extract(["https://item.jd.com/100012043978.html"])
            assert found["item_ids"].to_list() == [["100012043978"]]
            store = client.labeler.stores()[0]
            items = next(client.labeler.items(store))
            assert client.labeler.look_up(store, items["item_id"])["label"].equals(items["label"])
            assert client.taxonomy.labels() and client.runs.summaries() and client.profiles.trends().height
            assert client.status.get().last_run
    finally:
        server.terminate()
print("the client works alone")
