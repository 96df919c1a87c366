"""A real server around a labeler whose work the test holds up, fails or releases.

The store's name says what a look-up does. Jobs run until the file `open` appears in the home, as do look-ups in "slow".
"""

import os
import sys
import time
import types

import polars as pl

from aislemap import errors
from aislemap.ports.labeler import FOUND_SCHEMA, CodedLabels, Upserted
from aislemap.privacy.audit import ACTOR
from aislemap.settings import Settings
from aislemap.v1 import labeler_pb2 as pb
from aislemap_app.frontends.cli.main import aislemap
from labeler_svc.server import LabelerServer

HOME = Settings().home
ERRORS = {name.lower(): kind for name, kind in vars(errors).items()}


def wait_at_gate(progress=lambda done, total: None):
    (HOME / f"waiting-{os.urandom(8).hex()}").touch()
    while not (HOME / "open").exists():
        progress(1, 2)
        time.sleep(0.02)


class GatedLabeler:
    def coded(self, store, item_ids):
        labels = pl.DataFrame(self.rows_of(store, item_ids), FOUND_SCHEMA, orient="row")
        return CodedLabels(labels, pl.int_range(labels.height, eager=True))

    def rows_of(self, store, item_ids):
        if store == "slow":
            wait_at_gate()
        elif store == "faulty":
            raise KeyError(item_ids[0])
        elif store in ERRORS:
            raise ERRORS[store](item_ids[0])
        return [(ACTOR.get(), "001", str(os.getpid()), 1, "")] * len(item_ids)

    def upsert(self, store, items):
        (HOME / "upserted").write_text(str(items.height))
        return Upserted(added=items.height)


class GatedServer(LabelerServer):
    def ImportCatalog(self, request, context):
        def work(progress):
            wait_at_gate(progress)
            if request.path:
                raise KeyError(request.path)
            return pb.ItemLabel(category=ACTOR.get())

        return pb.ImportCatalogResponse(job=self._jobs.start(request.request_id, work))


def servicers(settings, jobs):
    return [GatedServer(GatedLabeler(), workflows=None, jobs=jobs, roots=None, scratch=HOME)]


if __name__ == "__main__":
    sys.modules["aislemap_app.wiring.labeler_replica"] = types.SimpleNamespace(servicers=servicers)
    aislemap(["serve", *sys.argv[1:]])
