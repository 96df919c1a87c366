"""What every label store must do. A test class inherits this and gives a `labeler` fixture."""

import random
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.ports.labeler import FOUND_SCHEMA, ITEM_SCHEMA, Upserted
from aislemap.ports.taxonomy import PathLabel

PHONE = ("手机 > 手机通讯 > 手机", "001001001", "手机数码 > 手机通讯 > 手机", 1)
TEA = ("食品 > 茶", "002001", "食品 > 茶", 1)
UNKNOWN = (None, None, None, None)


def items(*rows):
    return pl.DataFrame(
        [(item_id, *label, *(rest or [None])) for item_id, label, *rest in rows], ITEM_SCHEMA, orient="row"
    )


def found(labeler, store, *item_ids):
    labels = labeler.look_up(store, pl.Series(item_ids, dtype=pl.String))
    assert labels.schema == FOUND_SCHEMA
    return labels.drop("sensitive").rows()


def stored(labeler, store):
    return sorted(row for batch in labeler.items(store) for row in batch.select(ITEM_SCHEMA.names()).rows())


class LabelerContract:
    def test_answers_in_order_with_nulls_for_unknown_items(self, labeler):
        labeler.upsert("jd", items(("12", PHONE), ("123456789012345678901", TEA)))
        asked = ("123456789012345678901", "1", "12", "123", "", "手机", "x" * 500, "12")
        assert found(labeler, "jd", *asked) == [TEA, UNKNOWN, PHONE, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, PHONE]

    def test_an_empty_batch_and_an_unknown_store(self, labeler):
        assert found(labeler, "jd") == []
        assert found(labeler, "nowhere", "1") == [UNKNOWN]
        assert stored(labeler, "nowhere") == []
        assert labeler.upsert("jd", items()) == Upserted()

    def test_stores_are_apart(self, labeler):
        labeler.upsert("jd", items(("1", PHONE)))
        labeler.upsert("1688", items(("1", TEA)))
        assert (found(labeler, "jd", "1"), found(labeler, "1688", "1")) == ([PHONE], [TEA])
        assert labeler.stores() == ["1688", "jd"]

    def test_an_upsert_changes_only_what_changed(self, labeler):
        assert labeler.upsert("jd", items(("1", PHONE), ("2", PHONE))) == Upserted(added=2)
        revision = labeler.revision()
        assert labeler.upsert("jd", items(("1", PHONE), ("2", PHONE))) == Upserted(unchanged=2)
        assert labeler.revision() == revision
        assert found(labeler, "jd", "2", "3") == [PHONE, UNKNOWN]
        assert labeler.upsert("jd", items(("1", PHONE), ("2", TEA), ("3", TEA))) == Upserted(1, 1, 1)
        assert labeler.revision() != revision
        assert found(labeler, "jd", "2", "3") == [TEA, TEA]

    def test_the_last_row_of_an_id_wins(self, labeler):
        labeler.upsert("jd", items(("1", PHONE), ("1", TEA)))
        assert found(labeler, "jd", "1") == [TEA]

    def test_null_attributes_keep_the_old_ones(self, labeler):
        labeler.upsert("jd", items(("1", PHONE, '{"title":"旧"}'), ("2", PHONE, '{"title":"旧"}'), ("3", PHONE)))
        assert labeler.upsert("jd", items(("1", TEA), ("2", PHONE, '{"title":"新"}'))) == Upserted(changed=2)
        assert stored(labeler, "jd") == [
            ("1", *TEA, '{"title":"旧"}'),
            ("2", *PHONE, '{"title":"新"}'),
            ("3", *PHONE, None),
        ]

    def test_relabelling_moves_the_items_of_one_path(self, labeler):
        labeler.upsert("jd", items(("1", PHONE), ("2", PHONE), ("3", TEA)))
        labeler.upsert("gome", items(("1", PHONE)))
        assert found(labeler, "jd", "1") == [PHONE]
        revision, moved = labeler.revision(), (PHONE[0], "003", "通讯", 2)
        assert labeler.relabel([PathLabel("jd", *moved), PathLabel("jd", *TEA), PathLabel("vip", *moved)]) == 2
        assert found(labeler, "jd", "1", "3") == [moved, TEA]
        assert found(labeler, "gome", "1") == [PHONE]
        assert labeler.revision() != revision
        assert labeler.upsert("jd", items(("1", moved))) == Upserted(unchanged=1)

    def test_a_removed_item_is_unknown_and_comes_back_bare(self, labeler):
        labeler.upsert("jd", items(*((str(number), PHONE, '{"title":"旧"}') for number in range(20))))
        revision = labeler.revision()
        assert labeler.remove("jd", ["1", "1", "none"]) == 1
        assert labeler.revision() != revision
        assert found(labeler, "jd", "1", "2") == [UNKNOWN, PHONE]
        assert labeler.upsert("jd", items(("1", TEA))) == Upserted(added=1)
        assert stored(labeler, "jd")[1] == ("1", *TEA, None)
        assert labeler.remove("jd", [str(number) for number in range(20)]) == 20
        assert labeler.stores() == []

    def test_takes_a_list_but_not_one_string(self, labeler):
        labeler.upsert("jd", items(("12", PHONE)))
        assert labeler.look_up("jd", ["12", 12])["label_id"].to_list() == [PHONE[1]] * 2
        for call in (labeler.look_up, labeler.look_up_links, labeler.remove):
            with pytest.raises(BadInputError, match="not one string"):
                call("jd", "12")

    def test_the_path_the_label_and_the_kept_title_are_judged(self, labeler):
        def withheld():
            return [bool(topic) for topic in labeler.look_up("jd", ["1", "2"])["sensitive"]]

        labeler.upsert("jd", items(("1", PHONE, '{"title":"Early pregnancy test"}'), ("2", PHONE)))
        assert withheld() == [True, False]
        labeler.upsert("jd", items(("1", TEA), ("2", TEA)))
        assert withheld() == [True, False]
        labeler.relabel([PathLabel("jd", TEA[0], "009", "Health > Medicine", 2)])
        assert withheld() == [True, True]
        labeler.relabel([PathLabel("jd", *TEA)])
        assert withheld() == [True, False]
        assert labeler.rejudge() == 0

    @pytest.mark.parametrize(("store", "item_id"), [("../jd", "1"), ("JD", "1"), ("jd", "a b"), ("jd", "手机")])
    def test_refuses_bad_names(self, labeler, store, item_id):
        with pytest.raises(BadInputError):
            labeler.upsert(store, items((item_id, PHONE)))

    def test_agrees_with_a_dictionary_over_many_upserts(self, labeler):
        rng, expected = random.Random(5), {}
        for _ in range(15):
            rows = [
                (
                    str(rng.randrange(10 ** rng.randint(1, 5))),
                    rng.choice((PHONE, TEA)),
                    rng.choice((None, '{"a":"1"}', "{}")),
                )
                for _ in range(rng.choice((1, 20, 400)))
            ]
            labeler.upsert("jd", items(*rows))
            for item_id, label, attributes in {row[0]: row for row in rows}.values():
                expected[item_id] = (*label, attributes or expected.get(item_id, [None])[-1])
            gone = rng.sample(sorted(expected), len(expected) // rng.choice((2, 50, 5000)))
            assert labeler.remove("jd", gone) == len([expected.pop(item_id) for item_id in gone])
        assert stored(labeler, "jd") == sorted((item_id, *row) for item_id, row in expected.items())
        asked = [str(number) for number in range(3000)]
        assert found(labeler, "jd", *asked) == [expected.get(item_id, UNKNOWN)[:4] for item_id in asked]

    def test_readers_and_writers_may_overlap(self, labeler):
        labeler.upsert("jd", items(("0", PHONE)))

        def work(number):
            labeler.upsert("jd", items((str(number + 1), TEA)))
            return found(labeler, "jd", "0", str(number + 1))

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(24))) == [[PHONE, TEA]] * 24
