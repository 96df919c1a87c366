"""Lists as people save them give the IDs of a clean list, or a message that says why not."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.ports.privacy import ConsentSource
from aislemap.privacy.consent_lists import read_answers, refuse_opt_outs

IMSIS = ["460001234567890", "460001234567891", "460001234567892"]
CODES = [IMSIS, ["10.0.0.1", "2001:db8::1"], ["ann@a.example", "customer@b.example"], ["user-1", "customer_2"]]
TITLES = [[], ["Consent report"], ["Consents, January 2027", '""'], ["同意名单"], ["Our list", "As of Jan 2, 2027", ""]]
DESCRIPTIONS = [
    [],
    ["-"],
    ["-------"],
    ["(15 digits)"],
    ["[text]"],
    ["string"],
    ["The subscriber's IMSI"],
    ["用户标识"],
]


def saved(folder, lines, **reading):
    (folder / "list.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return ConsentSource(str(folder / "list.csv"), **reading)


def answers(source):
    yes, no, silent = zip(*read_answers(source), strict=True)
    return pl.concat(yes)["subscriber"].to_list(), pl.concat(no).to_list(), pl.concat(silent).to_list()


@pytest.mark.parametrize("title", TITLES)
@pytest.mark.parametrize("description", DESCRIPTIONS)
def test_a_title_and_a_description_are_no_ids(tmp_path, title, description):
    for ids in CODES:
        refuse_opt_outs(source := saved(tmp_path, [*title, "Subscriber ID", *description, *ids]))
        assert answers(source) == (ids, [], [])
    table = [*title, "imsi,consent", *(f"{line}," for line in description), f"{IMSIS[0]},yes", f"{IMSIS[1]},no"]
    assert answers(saved(tmp_path, table)) == (IMSIS[:1], IMSIS[1:2], [])


@pytest.mark.parametrize("title", TITLES)
def test_a_title_above_names_is_no_id(tmp_path, title):
    assert answers(saved(tmp_path, [*title, "user", "(login)", "ann", "text"]))[0] == ["ann", "text"]


@pytest.mark.parametrize("header", ["email", "Customer ID", "手机号", "opted_out"])
def test_an_unknown_header_above_codes_is_no_id(tmp_path, caplog, header):
    assert answers(saved(tmp_path, ["# from the CRM", header, *IMSIS]))[0] == IMSIS
    assert "line 2: read as a heading" in caplog.text


def test_a_sheet_of_one_column_may_have_a_title_and_a_description(tmp_path):
    lines = pl.DataFrame({"a": ["Consent report", None, "imsi", "(15 digits)", *IMSIS]})
    lines.write_excel(tmp_path / "a.xlsx", include_header=False)
    assert answers(ConsentSource(str(tmp_path / "a.xlsx")))[0] == IMSIS


@pytest.mark.parametrize(
    ("lines", "kept"),
    [
        (["Consents", "imsi", *IMSIS], ["Consents", *IMSIS]),
        (["imsi", "Ann Smith", *IMSIS], ["Ann Smith", *IMSIS]),
        (["ann", "user", "zoe"], ["ann", "user", "zoe"]),
        ([*IMSIS, "id", "zoe"], [*IMSIS, "id", "zoe"]),
        (["Ann Smith", "user", "zoe", "Bob Jones"], ["Ann Smith", "user", "zoe", "Bob Jones"]),
    ],
)
def test_what_could_be_an_id_stays_one_and_is_pointed_out(tmp_path, caplog, lines, kept):
    assert answers(saved(tmp_path, lines))[0] == kept
    assert "read as an ID, though it may be a heading" in caplog.text
    assert not any(one in caplog.text for one in ("ann", "Ann", *IMSIS))


@given(
    st.sampled_from([[], ["imsi"], ["Consent report", "imsi"]]),
    st.lists(
        st.sampled_from([*IMSIS, "ann", "admin", "张三", "用户7", "id7", "+49 170 1234", "a@b.example"]), min_size=1
    ),
)
def test_no_id_is_lost_to_a_heading(tmp_path_factory, heading, ids):
    assert answers(saved(tmp_path_factory.mktemp("list"), heading + ids))[0][-len(ids) :] == ids


@pytest.mark.parametrize(
    "heading",
    [
        ["Opted out, January", "imsi"],
        ["Our list", "", "Opt-outs (all channels)", "imsi"],
        ["Report", "opted_out"],
        ["imsi", "unsubscribed"],
        ["Unsubscribed:"],
        ["退订名单（一月）", "imsi"],
        ["Opt-outs,", "imsi,since"],
    ],
)
def test_opt_outs_are_told_anywhere_in_the_heading(tmp_path, heading):
    with pytest.raises(BadInputError, match="did not consent"):
        refuse_opt_outs(saved(tmp_path, [*heading, *IMSIS]))


@pytest.mark.parametrize("ends", [("", ""), (",", ","), (",,", ""), (", ", ',""')])
def test_a_nameless_empty_column_is_no_column(tmp_path, ends):
    lines = ["subscriber,consent,,", f"ann,yes{ends[0]}", f"bob,no{ends[1]}"]
    assert answers(saved(tmp_path, lines)) == (["ann"], ["bob"], [])


@pytest.mark.parametrize("notes", [("called", ""), ("", "called"), ("called", "wrote")])
def test_a_nameless_column_of_notes_is_named_in_the_refusal(tmp_path, notes):
    lines = ["subscriber,consent,", f"ann,yes,{notes[0]}", f"bob,no,{notes[1]}"]
    with pytest.raises(BadInputError, match=r"column 3 has no name.*--consent-ignore column_3"):
        answers(saved(tmp_path, lines))
    assert answers(saved(tmp_path, lines, ignored=["column_3"])) == (["ann"], ["bob"], [])


@pytest.mark.parametrize(
    "lines",
    [
        ["bob,no", "subscriber,consent", "zoe,yes"],
        ["bob,no,", "subscriber,consent,since", "zoe,yes,2026-01-01"],
        ["bob,2026-01-01", "subscriber,since", "zoe,2026-01-01"],
    ],
)
def test_a_record_above_the_header_is_not_lost(tmp_path, lines):
    with pytest.raises(BadInputError, match="line 1, is above the header"):
        answers(saved(tmp_path, lines))


@pytest.mark.parametrize("above", ["Exported,2027-01-31", "Who,Answer,Answer", "# a,no,c", "sep=,"])
def test_other_rows_above_the_header_are_passed_over(tmp_path, above):
    assert answers(saved(tmp_path, [above, "subscriber,opt_in,since", "user,opted_in,2026-01-01"]))[0] == ["user"]


def test_a_first_row_with_an_answer_is_no_description(tmp_path):
    lines = ["subscriber,consent", "Customer service,no", f"{IMSIS[0]},yes"]
    assert answers(saved(tmp_path, lines)) == (IMSIS[:1], ["Customer service"], [])


def test_a_rounded_id_is_refused_however_late_it_comes(tmp_path):
    with pytest.raises(BadInputError, match="spreadsheet"):
        answers(saved(tmp_path, [*map(str, range(5000)), "4.6E+14"]))
