import polars as pl

from extractor_svc.reading import parquet
from tests.extractor.reading import layout_of, read
from tests.extractor.test_formats import HOST, IP, TIME


def test_each_slice_keeps_the_rows_whose_host_or_url_is_a_stores(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 3)
    monkeypatch.setattr(parquet, "_REMEMBERED_HOSTS", 3)
    kept = [(HOST, "/a"), ("news.example", f"http://{HOST}/a"), (None, f"//{HOST}/a"), (HOST.upper(), "/a")]
    others = [("news.example", "/a"), (None, None), ("news.example", f"/{HOST}"), (HOST, "http://news.example/a")]
    rows = pl.DataFrame(
        [row for pair in zip(kept, others, strict=True) for row in pair] * 2, ["host", "url"], orient="row"
    )
    rows.with_columns(subscriber=pl.lit(IP), start=TIME).write_parquet(tmp_path / "part-0", row_group_size=5)
    records, report = read(tmp_path / "part-0", layout_of(tmp_path, "parquet"))
    assert records.select("line", "url").rows() == [(line, f"{HOST}/a") for line in range(1, 16, 2)]
    assert report.passed_over == 8
