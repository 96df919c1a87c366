import math

import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from taxonomy_svc.encoder import arbitrary_vector
from taxonomy_svc.wmd import WmdIndex, path_words
from taxonomy_svc.word2vec import WordVectors

WORDS = [f"w{number}" for number in range(14)]
paths = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(tuple)


def embed(words):
    return np.array([arbitrary_vector(word, 4) for word in words])


ORACLE = KeyedVectors(4)
ORACLE.add_vectors(WORDS, embed(WORDS))


@given(paths, st.lists(paths, min_size=40, max_size=70), st.integers(1, 4))
def test_pruned_search_gives_the_neighbours_of_gensims_brute_force(path, targets, top):
    distances = [ORACLE.wmdistance(path_words(path), path_words(target)) for target in targets]
    [found] = WmdIndex(targets, embed).nearest([path], top)
    assert [distance for distance, _ in found] == pytest.approx(sorted(distances)[:top], abs=1e-5)
    assert [distances[at] for _, at in found] == pytest.approx(sorted(distances)[:top], abs=1e-5)


@given(paths, paths)
def test_the_word_flow_moves_all_weight_and_costs_the_distance(path, target):
    index = WmdIndex([target], embed)
    flow, [[(distance, _)]] = index.flow(path, 0), index.nearest([path], 3)
    assert sum(each.share for each in flow) == pytest.approx(1)
    assert sum(each.share * each.distance for each in flow) == pytest.approx(distance, abs=1e-6)


def test_trained_vectors_map_paths_and_unknown_words_are_neither_near_nor_infinite(cli, tmp_path):
    (tmp_path / "corpus.txt").write_text("手机 通讯 电话\n冰箱 家电 冷冻\n" * 30, encoding="utf-8")
    (tmp_path / "source.txt").write_text("通讯 > 手机\n龘龘\nzzyzx\n???\n", encoding="utf-8")
    (tmp_path / "target.txt").write_text("家电 > 冰箱\n手机 > 通讯\n靐靐\nqwxyz\n", encoding="utf-8")
    cli("taxonomy", "train-vectors", tmp_path / "corpus.txt", "--output", tmp_path / "words.bin", "--size", 16)
    env = {"AISLEMAP_TAXONOMY_VECTORS": str(tmp_path / "words.bin"), "AISLEMAP_TAXONOMY_MODEL": "/no/model"}
    done = cli("taxonomy", "map", tmp_path / "source.txt", "--onto", tmp_path / "target.txt", "--method=wmd", env=env)
    known, *unknown = [line.split("\t") for line in done.stdout.splitlines()[1:]]
    assert known == ["通讯 > 手机", "1", "手机 > 通讯", "1.0000"]
    assert len(unknown) == 3
    assert all(1 / 3 <= float(row[3]) < 0.9 for row in unknown)


def test_words_that_the_model_lacks_differ(taxonomy):
    [match] = taxonomy.map_paths(["𪚥"], ["𠔻"], method="wmd")
    assert 0.5 < 1 / match.candidates[0].score - 1 < math.inf


def test_a_file_that_is_not_vectors_is_refused(tmp_path):
    (tmp_path / "words.txt").write_text("not vectors at all\n")
    with pytest.raises(BadInputError, match="word2vec"):
        WordVectors(tmp_path / "words.txt")
