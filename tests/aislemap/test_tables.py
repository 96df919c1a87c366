import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError
from aislemap.formats import delimited
from aislemap.formats.spreadsheets import as_text_cells, from_text_cells
from aislemap.formats.table_options import TableOptions
from aislemap.formats.tables import HEADER_SEARCH_LINES, Columns, read_batches, read_table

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
    "pasted.csv": f"```csv\n{CSV}```\n".encode(),
    "summed.csv": f"{CSV}Total,2\n".encode(),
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
        (b"sku,title\n1,a", "lacks the column item_id; it has sku, title.*--column item_id="),
        (b"item_id,Item ID\n1,2", "same name"),
        (b'item_id,title\n1,"a\n2,b\n', "line 2"),
        (
            b'item_id|title|kind\n1|"Best kettle|a\n2|Mug|b\n3|Monitor 27"|c\n',
            "line 2: a quote is closed only on line 4",
        ),
        (b'item_id,title\n1,"Best kettle\n2,Monitor 27"\n', "line 2: a quote"),
        (b'<?xml version="1.0"?>\n<rss/>', "is XML"),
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


def read(tmp_path, text, columns=(), **named):
    (tmp_path / "a").write_text(text)
    return read_table(tmp_path / "a", columns, TableOptions(columns=named)).drop("_row").to_dict(as_series=False)


@pytest.mark.parametrize("above", ["", "Jobs,,,\n\n", "Exported,2027-01-31\n"])
def test_a_header_may_leave_its_first_column_unnamed(tmp_path, above):
    table = read(tmp_path, above + ",id,title,salary\n0,a1,Data analyst,50000\n1,a2,Cook,30000\n")
    assert (table["id"], table["salary"]) == (["a1", "a2"], ["50000", "30000"])


@pytest.mark.parametrize("head", ["Job,,Pay\n{}\n", "Job,Job,Pay\n{}\n", ",,Pay\n{}\n", "{}\n,,$\n", "{}\n,,(EUR)\n"])
def test_a_headers_row_of_groups_or_units_is_no_record(tmp_path, head):
    table = read(tmp_path, head.format("title,city,salary") + "Cook,Bonn,30000\nBaker,Ulm,20000\n")
    assert table == {"title": ["Cook", "Baker"], "city": ["Bonn", "Ulm"], "salary": ["30000", "20000"]}


def test_a_tsv_cell_may_hold_lines_but_a_stray_quote_is_text(tmp_path):
    table = read(tmp_path, 'id\ttitle\n1\t"two\n""lines"""\n2\t"Best kettle\n3\tMonitor 27"\n', ["id"])
    assert table == {"id": ["1", "2", "3"], "title": ['two\n"lines"', '"Best kettle', 'Monitor 27"']}


def test_columns_are_found_by_option_then_by_name_then_by_alias(tmp_path):
    text, columns = "SKU,id,Code\na,b,c\n", Columns(["item"], aliases={"item": ["id", "sku"]})
    assert read(tmp_path, text, columns)["item"] == ["b"]
    assert read(tmp_path, text, columns, item="code")["item"] == ["c"]
    assert read(tmp_path, "item,code\na,b\n", columns, item="Code") == {"own_item": ["a"], "item": ["b"]}
    with pytest.raises(BadInputError, match="lacks the column ean"):
        read(tmp_path, text, columns, item="ean")
    with pytest.raises(BadInputError, match="names itme"):
        read(tmp_path, text, columns, itme="code")


def test_an_unused_column_beside_a_missing_optional_one_is_named(tmp_path, caplog):
    columns = Columns(["item"], ["time"], times=["time"])
    with pytest.raises(BadInputError, match="--column time=seen, or --column time= for none"):
        read(tmp_path, "item,colour,seen\na,red,2027-01-31 10:00\n", columns)
    assert read(tmp_path, "item,seen\na,2027-01-31 10:00\n", columns, time="")["item"] == ["a"]
    assert not caplog.text
    read(tmp_path, "item,colour\na,red\n", columns)
    assert "has no column time, and does not use colour" in caplog.text


cells = st.text('ab茶,;"\n =-', min_size=1).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(st.integers(0).map(str), cells), max_size=20), st.sampled_from(",;"))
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


@given(
    rows=st.lists(st.lists(st.sampled_from(["x^", "#a", "NA", "é", "a\u2028b"]), min_size=1, max_size=2), max_size=12),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    characters=st.integers(1, 40),
)
def test_rows_keep_their_cells_and_lines_wherever_a_block_ends(tmp_path_factory, rows, line_end, characters):
    path = tmp_path_factory.mktemp("blocks") / "a.csv"
    rows = [["a", "b"]] * HEADER_SEARCH_LINES + rows
    path.write_bytes(line_end.join(map(",".join, [["one", "two"], *rows])).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_FIRST_LINES", 1)
        patch.setattr(delimited, "_BLOCK_BYTES", characters)
        table = read_table(path, ["one", "two"])
    assert table.rows() == [(line, *[*row, None][:2]) for line, row in enumerate(rows, 2)]


def test_short_lines_come_in_batches_of_the_usual_size(tmp_path):
    (tmp_path / "a.csv").write_text("one,two\n" + "a,b\n" * 3 * delimited.BATCH_ROWS)
    heights = [batch.height for batch in read_batches(tmp_path / "a.csv", ["one"])]
    assert (max(heights), sum(heights)) == (delimited.BATCH_ROWS, 3 * delimited.BATCH_ROWS)


@given(
    rows=st.lists(st.lists(st.text("a \t\xa0\ufeffé", max_size=3), min_size=2, max_size=2), min_size=1, max_size=4),
    step=st.integers(1, 9),
)
def test_a_cell_is_trimmed_wherever_it_lies_among_clean_ones(tmp_path_factory, rows, step):
    path = tmp_path_factory.mktemp("trimmed") / "a.csv"
    path.write_text("one,two,three\n" + "".join(f"{one},x,{three}\n" for one, three in rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_STEP", step)
        table = read_table(path, ["one", "two", "three"])
    expected = [tuple(cell.removeprefix("\ufeff").strip() or None for cell in row) for row in rows]
    assert table.select("one", "three").rows() == expected
