import ipaddress

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.privacy.first_release_ids import other_spellings
from aislemap.privacy.identifiers import canonical_id, canonical_ids

MD5 = "9e107d9d372bb6826bd81d3542a419d6"


@pytest.mark.parametrize(
    ("spelled", "canonical"),
    [
        ("2001:0db8:0000:0000:0000:0000:0000:0007", "2001:db8::7"),
        ("[2001:db8::7]", "2001:db8::7"),
        ("2001:DB8:0:0:0:0:0:7", "2001:db8::7"),
        ("::ffff:10.0.0.7", "10.0.0.7"),
        ("AA-BB-CC-00-11-22", "aa:bb:cc:00:11:22"),
        ("aabb.cc00.1122", "aa:bb:cc:00:11:22"),
        ("AABB.CC00.1122", "aa:bb:cc:00:11:22"),
        (MD5.upper(), MD5),
        ("123E4567-E89B-12D3-A456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
        ("Zoe\u0308", "Zoë"),
    ],
)
def test_spellings_share_one_form_from_which_they_can_be_found_again(spelled, canonical):
    assert canonical_id(f" {spelled} ") == canonical
    assert spelled.encode() in other_spellings(pl.Series([canonical]))["spelling"].to_list()


@pytest.mark.parametrize("text", ["Alice", "ABCDEF", "010.0.0.7", "CORP\\ann", "session:AB:cd", "12:30:45", "a::b::c"])
def test_other_ids_stay_as_they_are(text):
    assert canonical_ids(pl.Series([text, None])).to_list() == [text, None]


@pytest.mark.parametrize(
    ("canonical", "logged"),
    [
        ("张三", "张三".encode("gbk")),
        ("张三", rb"\u5f20\u4e09"),
        ("张三", rb"\u5F20\u4E09"),
        ("张三", rb"\xe5\xbc\xa0\xe4\xb8\x89"),
        ("CORP\\ann", rb"CORP\\ann"),
        ("CORP\\ann", b"CORP%5Cann"),
        ("a/b", rb"a\/b"),
        ("José", "José".encode("latin-1")),
    ],
)
def test_the_bytes_that_logs_held_are_among_the_earlier_spellings(canonical, logged):
    assert (1, logged) in other_spellings(pl.Series(["460001", canonical])).rows()


@given(st.ip_addresses(v=6))
def test_every_spelling_of_an_address_is_the_same_address(address):
    (canonical,) = canonical_ids(pl.Series([address.exploded, address.compressed.upper()])).unique()
    assert ipaddress.ip_address(canonical) == (address.ipv4_mapped or address)


@given(st.text("aAfF09:-. \t\u0308é[]", max_size=20))
def test_one_id_and_a_column_agree_and_a_second_pass_changes_nothing(text):
    canonical = canonical_id(text)
    assert canonical_ids(pl.Series([text, canonical])).to_list() == [canonical, canonical]
