import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import RefusedError
from aislemap.rpc.roots import Roots
from aislemap.settings import Settings


def roots_of(home, *named, **more):
    return Roots(Settings(home, {"AISLEMAP_SERVER_ROOTS": ",".join(map(str, named)), **more}))


def test_the_default_root_is_the_inbox_alone(settings, home, tmp_path):
    roots = Roots(settings)
    assert roots.confine(f"{home}/inbox/./a.log") == f"{home}/inbox/a.log"
    for outside in (home / "pseudonym.key", tmp_path / "a.log", f"{home}/inbox/../events", f"{home}/inbox2/a.log"):
        with pytest.raises(RefusedError):
            roots.confine(str(outside))


def test_links_are_followed(home, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    (logs / "out").symlink_to(tmp_path)
    (logs / "latest").symlink_to(logs / "a.log")
    (tmp_path / "alias").symlink_to(logs)
    roots = roots_of(home, tmp_path / "alias")
    assert roots.confine(str(logs / "latest")) == roots.confine(f"file://{logs}/a.log") == str(logs / "a.log")
    with pytest.raises(RefusedError):
        roots.confine(str(logs / "out" / "other.log"))


def test_state_and_keys_stay_closed_inside_a_root(home, tmp_path):
    places = {"AISLEMAP_KEY_FILE": "key", "AISLEMAP_TLS_FOLDER": "tls", "AISLEMAP_DATA_ROOT": "data"}
    roots = roots_of(home, tmp_path, home, home / "logs", **{name: str(tmp_path / at) for name, at in places.items()})
    assert roots.confine(str(tmp_path / "a.log")) and roots.confine(str(home / "logs" / "a.log"))
    for closed in (
        home / "pseudonym.key",
        tmp_path / "key",
        tmp_path / "tls" / "tls.key",
        tmp_path / "data" / "events",
    ):
        with pytest.raises(RefusedError):
            roots.confine(str(closed))


@pytest.mark.parametrize(
    "named",
    [
        "s3://bucket/logs2/a",
        "s3://bucket2/logs/a",
        "s3://bucket/logs/../private/a",
        "s3://bucket/logs/%2e%2e/private/a",
        "s3://bucket/logs/a::file:///elsewhere",
        "s3://bucket/logs/a?versionId=1",
        "hdfs://bucket/logs/a",
        "logs/a",
        "~/a",
        "",
        "/a\0",
    ],
)
def test_a_url_must_lie_under_a_root_url(home, named):
    roots = roots_of(home, "s3://bucket/logs/")
    assert roots.confine("s3://bucket/logs/2027/a.gz") == "s3://bucket/logs/2027/a.gz"
    with pytest.raises(RefusedError):
        roots.confine(named)


def test_whatever_is_let_through_lies_in_the_root(home, tmp_path):
    root = tmp_path / "logs"
    root.mkdir()
    (root / "up").symlink_to("..")
    roots = roots_of(home, root)

    @given(st.lists(st.sampled_from(["..", ".", "", "logs", "up", "a", "home"]), max_size=6))
    def check(steps):
        path = root.joinpath(*steps)
        if path.resolve().is_relative_to(root):
            assert roots.confine(str(path)) == str(path.resolve())
        else:
            with pytest.raises(RefusedError):
                roots.confine(str(path))

    check()
