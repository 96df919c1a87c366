"""A real extractor whose look-ups wait for the file `open` in the home, and fail while `outage` is there."""

import os
import sys
import time

from aislemap.errors import UnavailableError
from aislemap.settings import Settings
from aislemap_app.frontends.cli.main import aislemap
from labeler_svc.embedded import EmbeddedLabeler

HOME = Settings().home
look_up = EmbeddedLabeler.look_up


def gated_look_up(*arguments):
    (HOME / f"waiting-{os.getpid()}").touch()
    while not (HOME / "open").exists():
        time.sleep(0.02)
    if (HOME / "outage").exists():
        raise UnavailableError("the store is down")
    return look_up(*arguments)


if __name__ == "__main__":
    EmbeddedLabeler.look_up = gated_look_up
    aislemap(["serve", *sys.argv[1:]])
