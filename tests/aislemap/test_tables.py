import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.formats.spreadsheets import as_text_cells, from_text_cells
from aislemap.formats.tables import read_table

ROWS = [("6912700147600156560", '55" TV'), ("007", "茶, 绿")]
FRAME = pl.DataFrame(ROWS, ["item_id", "title"], orient="row")
CSV = FRAME.write_csv()


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "a.csv": CSV.encode(),
    "bom-crlf.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "title.csv": ("Items, January,\n\n" + CSV.replace("\n", "\n,\n")).encode(),
    "joined.csv.gz": gzip.compress((FRAME[:1].write_csv() + FRAME[1:].write_csv()).encode()),
    "semicolons.csv": FRAME.rename({"item_id": " Item ID", "title": "TITLE"}).write_csv(separator=";").encode(),
    "bare.tsv": FRAME.write_csv(separator="\t", quote_style="never").replace("\n", "\t\n").encode(),
    "quoted.tsv": FRAME.write_csv(separator="\t", quote_style="always").encode(),
    "a.jsonl": FRAME.rename({"item_id": "itemId"}).write_ndjson().replace(f'"{ROWS[0][0]}"', ROWS[0][0]).encode(),
    "a.parquet": saved(FRAME.write_parquet),
    "a.xlsx": saved(lambda buffer: FRAME.write_excel(buffer, position="A3")),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_table(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read_table(tmp_path / name, ["item_id"]).select("item_id", "title").rows() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"sku,title\n1,a", "lacks the column item_id"),
        (b"item_id,Item ID\n1,2", "same name"),
        (b'item_id,title\n1,"a\n2,b\n', "line 3"),
        (CSV.encode("gbk"), "not utf-8"),
        (b'{"item_id": 1}\n[', "line 2"),
        (b'[{"item_id": 1}]', "JSON Lines"),
        (FORMS["a.parquet"][:-9], "Parquet"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        read_table(tmp_path / "a", ["item_id"])


cells = st.text('ab茶,;"\n =-', min_size=1).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(cells, cells), max_size=20), st.sampled_from(",;"))
def test_reads_what_a_csv_writer_wrote(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("tables") / "a.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("item_id", "title"), *rows])
    assert read_table(path, ["item_id", "title"]).select("item_id", "title").rows() == rows


@given(st.lists(st.text("'=+-@\ta1"), min_size=1))
def test_no_cell_is_a_formula_and_all_come_back(texts):
    safe = as_text_cells(pl.DataFrame({"cell": texts}))
    assert not safe["cell"].str.contains(r"^[=+\-@\t]").any()
    assert from_text_cells(safe)["cell"].to_list() == texts
