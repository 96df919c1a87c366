"""Random handling of logs, against a model that is no more than a set."""

import gzip
import random
from datetime import UTC, datetime

import pytest

from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap.storage.events import EventLog
from aislemap_app.wiring.runs import open_runs
from tests.app.logs import import_items, write
from tests.events.kills import killed_at
from tests.events.visits import ANN, BOB, FILE, KITE, PHONE, PIPES, SHANGHAI, SHANGHAI_SECONDS, expire, stored


class World:
    def __init__(self, settings, folder, seed):
        self.settings, self.folder, self.random = settings, folder, random.Random(seed)
        self.files = {"live": b""}  # unpacked
        self.unwritten, self.visits = b"", 0
        self.history = []  # the IDs of runs, and the contents that they were given
        self.ever_given, self.expired, self.erased = set(), set(), set()
        self.shift, self.labels = 0, {KITE: "Toys > Kites", PHONE: "Electronics > Phones"}

    def expected(self):
        events = set()
        for content in (content for _, contents in self.history for content in contents):
            for line in (self.whole(content) if self.is_outgrown(content) else content).decode().splitlines():
                who, time, url = line.split("|")
                second = int(datetime.strptime(time, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()) - self.shift
                if who not in self.erased and (who, second) not in self.expired:
                    events.add((who, second, url.rpartition("=")[2]))
        return sorted(events)

    def is_outgrown(self, content):
        return any(len(other) > len(content) and other.startswith(content) for other in self.ever_given)

    @staticmethod
    def whole(content):
        return content[: content.rfind(b"\n") + 1]

    def put(self, name, content):
        self.files[name] = content
        write(self.folder, gzip.compress(content) if name.endswith(".gz") else content, f"logs/{name}")

    def another(self, content):
        self.put(f"{len(self.files)}{self.random.choice(('', '.gz'))}", content)

    def any_content(self):
        return self.random.choice(list(self.files.values()))

    def append(self):
        first, self.visits = self.visits, self.visits + self.random.randint(1, 3)
        more = self.unwritten + FILE.log(first, self.visits, who=self.random.choice((ANN, BOB)))
        written = len(more) - self.random.choice((0, 0, 3))
        self.unwritten = more[written:]
        self.put("live", self.files["live"] + more[:written])

    def rotate(self):
        self.another(self.files["live"] + self.unwritten)
        self.unwritten = b""
        self.put("live", b"")

    def copy(self):
        self.another(self.any_content())

    def join(self):
        self.another(self.whole(self.any_content()) + self.whole(self.any_content()))

    def overlap(self):
        self.another(b"".join(self.whole(self.any_content()).splitlines(keepends=True)[self.random.randint(1, 3) :]))

    def label(self, is_killed=False):
        names = [*self.random.sample(sorted(self.files), min(3, len(self.files))), "live"]
        self.run([self.folder / "logs" / name for name in names], [self.files[name] for name in names], is_killed)

    def kill(self):
        self.label(is_killed=True)

    def run(self, paths, contents, is_killed=False):
        before, layout = len(open_runs(self.settings).summaries()), SHANGHAI if self.shift else PIPES
        if is_killed:
            with killed_at(self.random.randrange(25)):
                FILE.label(self.settings, *paths, layout=layout)
        FILE.label(self.settings, *paths, layout=layout)
        self.history.append(([each.run for each in open_runs(self.settings).summaries()[before:]], contents))
        self.ever_given.update(contents)

    def revert(self):
        for run in self.history.pop()[0] if self.history else ():
            open_runs(self.settings).revert(run)
        for name, content in list(self.files.items()):  # nothing is stored now that shows them to be halves
            if self.is_outgrown(content):
                self.put(name, self.whole(content))

    def correct_layout(self):
        contents = sorted({content for _, contents in self.history for content in contents})
        if contents and not self.expired:  # what is gone cannot be known under another time
            self.shift = SHANGHAI_SECONDS - self.shift
            self.run([write(self.folder, each, f"archive/{number}") for number, each in enumerate(contents)], contents)
            self.history = [([run for runs, _ in self.history for run in runs], contents)]

    def correct_label(self):
        self.labels[KITE] = self.random.choice(("Toys > Kites", "Toys > Balls", "Garden > Kites"))
        import_items(self.settings, [("jd", KITE, self.labels[KITE])])

    def purge(self):
        log = EventLog(self.settings)
        if self.random.random() < 0.3:
            self.expired.update((who, second) for who, second, _ in self.expected())
            expire(self.settings)
        elif self.random.random() < 0.3:
            self.erased.add(BOB)
            log.ledger.record([load_pseudonyms(self.settings).of(BOB)], "erased")
        log.purge(datetime.fromtimestamp(0, UTC), lambda rows: rows)


STEPS = ["append", "label"] * 4 + ["rotate", "copy", "join", "overlap"]
STEPS += ["kill", "revert", "correct_layout", "correct_label", "purge"]


@pytest.mark.parametrize("seed", range(2))
def test_the_events_always_equal_the_models(stocked, tmp_path, seed):
    world, played = World(stocked, tmp_path, seed), ["append"]
    world.append()
    for step in world.random.choices(STEPS, k=60):
        played.append(step)
        getattr(world, step)()
        assert stored(stocked) == world.expected(), played
        assert set(stored(stocked, "item_id", "label")) <= world.labels.items(), played
    assert len(world.ever_given) > 5
