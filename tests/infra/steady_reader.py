"""Runs in a pod. Reads from every service until /tmp/stop appears, then prints the calls and failures as JSON."""

import json
import sys
import time
from pathlib import Path

import aislemap
from aislemap.errors import AislemapError
from aislemap.ports.recommender import NextOptions

subscriber, item, category = sys.argv[1:]
calls, failures = 0, []
with aislemap.Client() as client:
    reads = [
        lambda: client.extractor.extract([f"https://item.jd.com/{item}.html"]),
        lambda: client.labeler.look_up("jd", [item]),
        client.taxonomy.labels,
        client.crawler.crawls,
        lambda: client.profiles.profile(subscriber),
        lambda: client.recommender.predict_next([[category]], NextOptions(source="categories")),
    ]
    Path("/tmp/reading").touch()
    while not Path("/tmp/stop").exists():
        for read in reads:
            calls += 1
            try:
                read()
            except AislemapError as error:
                failures.append(repr(error))
        time.sleep(0.1)
print(json.dumps({"calls": calls, "failures": failures}))
