import pytest

from aislemap.formats.tables import ROW, read_table


@pytest.mark.parametrize(
    ("above", "names"),
    [
        ("Job,,Place,\ntitle,kind,city,land\n", ["title", "kind", "city", "land"]),
        ("Job,Job,Place,Place\ntitle,kind,city,land\n", ["title", "kind", "city", "land"]),
        ("title,,city,land\n", ["title", "column_2", "city", "land"]),
    ],
)
def test_a_table_of_only_text_may_have_a_row_of_groups_or_a_column_with_no_name(tmp_path, above, names):
    (tmp_path / "a").write_text(above + "Cook,food,Bonn,DE\nBaker,bread,Linz,AT\nNurse,care,Bern,CH\n")
    table = read_table(tmp_path / "a").drop(ROW)
    assert (table.columns, table["title"].to_list()) == (names, ["Cook", "Baker", "Nurse"])


def test_one_nameless_column_of_three_is_no_row_of_groups(tmp_path):
    (tmp_path / "a").write_text("subscriber,,consent\nalice,phoned,no\nbob,web,yes\ncy,shop,yes\n")
    assert read_table(tmp_path / "a")["subscriber"].to_list() == ["alice", "bob", "cy"]
