import gzip
import os

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from extractor_svc.leases.files import read_leases
from extractor_svc.leases.holders import Holders
from extractor_svc.leases.spans import LEASE_SCHEMA, NEVER
from tests.app.logs import import_items, write
from tests.extractor.batches import NOON, at, outcomes, stages, through

T = int(NOON.timestamp())
A, B = "10.0.0.1", "10.0.0.2"
MAC, OTHER_MAC = "02:00:00:00:00:0a", "02:00:00:00:00:0b"


def holders(path, *asked, lease_seconds=0, timezone="UTC"):
    addresses, seconds = zip(*asked, strict=True)
    found = read_leases([str(path)], lease_seconds, timezone)
    return found.at(pl.Series(addresses), pl.Series(map(at, seconds))).to_list()


def accounting(status, second, user="ann", address=A, session="1", **more):
    attributes = {"Acct-Status-Type": status, "User-Name": user and f'"{user}"', "Framed-IP-Address": address}
    attributes |= {"Acct-Session-Id": f'"{session}"', "NAS-IP-Address": "192.0.2.1", "Timestamp": T + second}
    attributes |= {name.replace("_", "-"): value for name, value in more.items()}
    lines = "".join(f"\t{name} = {value}\n" for name, value in attributes.items() if value)
    return f"{at(second + 8 * 3600):%a %b %e %H:%M:%S %Y}\n{lines}"


def test_a_record_is_its_holders_or_no_ones(settings, tmp_path):
    import_items(settings)
    rows = ["address,start,end,subscriber", f"{A},{T},{T + 60},ann", f"{A},{T + 120},,bob"]
    labelling = stages(settings, write(tmp_path, ["ann"]), leases=[str(write(tmp_path, rows, "leases.csv"))])
    records = [{"subscriber": A, "is_address": True, "start": at(second)} for second in (-1, 0, 59.9, 60, 120)]
    labelled = through(labelling, *records, {"subscriber": B, "is_address": True}, {"subscriber": "ann"})
    assert outcomes(labelled) == {"labelled": 3, "no_holder": 3, "no_consent": 1}
    assert set(labelled.rows["subscriber"]) == {labelling.pseudonyms.of("ann")}


LEASES = st.tuples(
    st.sampled_from([A, B]), st.integers(0, 12), st.integers(0, 6), st.sampled_from("xyz"), st.booleans()
)


@given(st.lists(LEASES, min_size=1, max_size=12))
def test_the_holder_is_the_only_one_whose_lease_covers_the_time(drawn):
    leases = [
        (a, start, start + length if length or not lapses else NEVER, s, lapses)
        for a, start, length, s, lapses in drawn
    ]

    def expected(address, time):
        own = [lease for lease in leases if lease[0] == address]
        covering = {
            subscriber
            for _, start, end, subscriber, lapses in own
            if start <= time < end and not (lapses and any(start < other[1] <= time for other in own))
        }
        return covering.pop() if len(covering) == 1 else None

    asked = [(address, time) for address in (A, B, "10.0.0.3") for time in range(-1, 20)]
    found = Holders(pl.DataFrame(leases, LEASE_SCHEMA, orient="row").iter_slices(5)).at(
        *pl.DataFrame(asked, orient="row")
    )
    assert found.to_list() == [expected(*pair) for pair in asked]


def test_a_table_with_prefixes_other_spellings_and_local_times(tmp_path):
    rows = [
        "username;framedipaddress;acctstarttime;acctstoptime",
        "ann;2001:DB8:0:0100::/56;2026-06-01 20:00:00;NULL",
        "bob;2001:0db8:0000:0100:0000:0000:0000:0007;2026-06-01 20:00:00;2026-06-01 20:01:00",
        "cy;10.0.0.0/31;2026-06-01 20:00:00;",
    ]
    asked = (
        ("2001:db8:0:1ff::1", 0),
        ("2001:db8:0:100::7", 0),
        ("2001:db8:0:100::7", 60),
        ("2001:db8::1", 0),
        (A, 0),
        (B, 0),
    )
    assert holders(write(tmp_path, rows), *asked, timezone="Asia/Shanghai") == ["ann", "bob", "ann", None, "cy", None]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["address,start,subscriber", f"{A},{T},ann"], "end"),
        (["address,start,end,subscriber"], "holds no lease"),
        (["address,start,end,subscriber", f"{A},{T},,ann", f"{A},,,ann"], "line 3: the lease has no start"),
        (["address,start,end,subscriber", f"{A},{T},{T - 1},ann"], "ends before"),
        (["address,start,end,subscriber", f"ann,{T},,{A}"], "no IP address"),
        (["address,start,end,subscriber", f"{A}/77,{T},,ann"], "prefix"),
        (["address,start,end,subscriber", f"{A},{T},,4.6E+14"], "rounded"),
        ([f"{T} {MAC} {A} phone *", f"{T} {MAC}"], "line 2"),
    ],
)
def test_an_unusable_file_says_why(tmp_path, rows, message):
    with pytest.raises(BadInputError, match=message):
        holders(write(tmp_path, rows), (A, 0))


def test_a_link_does_not_lead_out_of_a_folder_of_leases(tmp_path):
    (tmp_path / "leases").mkdir()
    (tmp_path / "leases" / "linked").symlink_to(write(tmp_path, [accounting("Start", 0)]))
    with pytest.raises(BadInputError, match="leaves its folder"):
        holders(tmp_path / "leases", (A, 0))


def test_radius_sessions_across_files(tmp_path):
    first = [accounting("Start", 0), accounting("Start", 1), accounting("Start", 0, "CORP\\\\cy", B, "2")]
    second = [
        accounting("Stop", 130, address="", Acct_Delay_Time=30, Acct_Session_Time=100),
        accounting("Interim-Update", 300, "bob", session="3", Acct_Session_Time=100),  # its start was lost
        accounting("Start", 400, "dee", session="1"),  # and so was its stop
        accounting("Accounting-On", 500, "", "", "0"),
    ]
    write(tmp_path, first, "radacct/nas/detail-1")
    write(
        tmp_path,
        gzip.compress("\n".join([*second, "Mon Jun  1 20:09:00 2026\n\tUser-Na"]).encode()),
        "radacct/nas/detail-2.gz",
    )
    asked = [(A, second) for second in (-1, 0, 99, 100, 200, 399, 400, 500)] + [(B, 499), (B, 500)]
    assert holders(tmp_path / "radacct", *asked) == [
        None,
        "ann",
        "ann",
        None,
        "bob",
        "bob",
        "dee",
        None,
        "CORP\\cy",
        None,
    ]


@pytest.mark.parametrize("stated", ['"Jun  1 2026 20:00:10 CST"', '"Jun  1 2026 12:00:10 UTC"', T + 10])
def test_radius_believes_the_events_own_time_in_any_zone(tmp_path, stated):
    detail = write(tmp_path, [accounting("Start", 5000, Event_Timestamp=stated)])
    assert holders(detail, (A, 9), (A, 10)) == [None, "ann"]


def test_a_radius_session_that_changes_its_address(tmp_path):
    records = [
        accounting("Start", 0, address="", Delegated_IPv6_Prefix="2001:db8::/64"),
        accounting("Interim-Update", 50, Acct_Session_Time=50),
        accounting("Interim-Update", 100, address=B, Acct_Session_Time=100),
        accounting("Stop", 200, address=B, Acct_Session_Time=200),
    ]
    asked = (A, 10), (A, 100), (B, 99), (B, 199), ("2001:db8::9", 199), ("2001:db8::9", 200)
    assert holders(write(tmp_path, records), *asked) == ["ann", None, None, "ann", "ann", None]


def test_kea_renewals_releases_and_deletions(tmp_path):
    rows = [
        "address,hwaddr,client_id,valid_lifetime,expire,subnet_id,fqdn_fwd,fqdn_rev,hostname,state,user_context,pool_id",
        f"{A},{MAC},,100,{T + 100},1,0,0,phone,0,,0",
        f"{B},{MAC},,100,{T + 100},1,0,0,,0,,0",
        f"{A},{MAC},,100,{T + 150},1,0,0,phone,0,,0",
        f"{B},{MAC},,0,{T + 30},1,0,0,,3,,0",  # released at 30
        f"{A},{MAC},,0,{T + 50},1,0,0,phone,0,,0",  # deleted at some time after the renewal at 50
        f"{A},{OTHER_MAC},,100,{T + 220},1,0,0,laptop,0,,0",
        f"{B},,,86400,{T + 86440},1,0,0,,1,,0",  # declined
    ]
    asked = (A, 0), (A, 119), (A, 120), (A, 220), (B, 29), (B, 30), (B, 50)
    assert holders(write(tmp_path, rows), *asked) == [MAC, MAC, OTHER_MAC, None, MAC, None, None]


def test_kea_delegates_a_prefix(tmp_path):
    header = "address,duid,valid_lifetime,expire,subnet_id,pref_lifetime,lease_type,iaid,prefix_len,hwaddr,state"
    rows = [header, f"2001:db8:0:400::,00:03:00:01:aa,100,{T + 100},2,50,2,2,60,,0"]
    assert holders(write(tmp_path, rows), ("2001:db8:0:40f::1", 1), ("2001:db8:0:410::1", 1)) == [
        "00:03:00:01:aa",
        None,
    ]


def test_dnsmasq_leases_reach_back_one_lease_time(tmp_path):
    rows = [
        f"{T + 600} {MAC} {A} phone 01:{MAC}",
        f"{T + 500} {OTHER_MAC} {B} * *",
        f"{T + 86400} {OTHER_MAC} 10.0.1.1 * *",
        f"0 {MAC} 10.0.0.3 printer *",
        "duid 00:01:00:01:ff",
        f"{T + 600} 17 2001:db8::7 * 00:03:00:01:aa",
    ]
    os.utime(path := write(tmp_path, rows), (T, T))
    asked = (A, -1), (A, 0), (A, 600), (B, -100), ("10.0.0.3", -9999), ("2001:db8::7", 0)
    assert holders(path, *asked) == [None, MAC, None, OTHER_MAC, MAC, "00:03:00:01:aa"]
    assert holders(path, (A, -3000), (A, -3001), lease_seconds=3600) == [MAC, None]
