import re

import numpy as np
import pandas as pd
import pytest

from neuroevo_jax.tables import columns, problems, reading

ROWS = [(f"{1.5 * i}", ("red", "blue")[i % 2], f"{(i * 7) % 11 - 2.25}") for i in range(12)]
CLEAN = "air temp,colour,load\n" + "".join(",".join(row) + "\n" for row in ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, decimal=".", drop=False, categories=(), name="a.csv", **options):
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    cells = columns.Cells(reading.read_table(tmp_path / name, **options), decimal)
    return problems.make_problem(cells, "load", (), (), categories, "auto", drop)


def assert_clean(table):
    expected = [[float(t), colour == "blue", colour == "red"] for t, colour, _ in ROWS]
    np.testing.assert_array_equal(table.problem.x, expected)
    np.testing.assert_array_equal(table.problem.y[:, 0], [float(row[2]) for row in ROWS])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("\n" + CLEAN.replace("\n", "\n\n,,\n"), {}),
        (CLEAN.replace(",", " , ").replace("load", "LOAD "), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("air temp", '"air temp"').replace(",", "    ").replace("\n", "  \n  "), {}),
        (re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace("-", "\N{MINUS SIGN}"), {}),
        ("".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())), {}),
        (CLEAN.replace("red", "Red.", 1), {}),
        (EUROPEAN, {"decimal": ","}),
        ("Report for May\n\n" + CLEAN, {"header_row": 3}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_everyday_spellings_give_the_same_problem(tmp_path, content, options):
    assert_clean(read(tmp_path, content, **options))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (EUROPEAN, "line 2, column 'load'.*--decimal ,"),
        ("Report for May\n" + CLEAN, "--header-row"),
        ("Report,,\n" + CLEAN, "--header-row"),
        ("Report\n" + CLEAN, "--header-row"),
        (CLEAN.partition("\n")[2], "--header-row"),
        (CLEAN.replace("air", "°").encode("cp1252"), "--encoding"),
        (
            CLEAN.replace("\n4.5,", "\n\nbroken,"),
            "line 6, column 'air temp': 'broken'.*--drop-bad-rows",
        ),
        (CLEAN.replace("\n4.5,", "\n,"), "line 5, column 'air temp': the cell is empty"),
        (CLEAN.replace("\n4.5,", "\n1e999,"), "line 5"),
        (CLEAN.replace("\n4.5,blue", "\n4.5"), "line 5 has 2 cells"),
        (CLEAN.replace("\n4.5,", "\n4,5,"), "line 5, saw 4"),
        (re.sub(r"\n[\d.]+", r"\g<0>%", CLEAN), "'0.0%' is not a plain number"),
        (CLEAN + "99,Total,30\n", "line 14.*summary row"),
        (CLEAN.replace("colour", "load"), "two columns"),
        ("", "empty"),
        ("a,load\n", "no rows"),
        ("a,load\n1,2\n", "needs 10"),
    ],
)
def test_anything_doubtful_names_its_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


def test_bad_rows_can_be_dropped_but_a_wrong_decimal_mark_cannot(tmp_path):
    table = read(tmp_path, CLEAN + "n/a,red,1\n3,,1\n", drop=True)
    assert_clean(table)
    assert list(table.dropped) == [14, 15]
    with pytest.raises(ValueError, match="--decimal"):
        read(tmp_path, EUROPEAN, drop=True)


def test_what_is_left_out_is_reported(tmp_path):
    lines = CLEAN.splitlines()
    more = [f"{line},2024-01-{i:02},item {i}x,5," for i, line in enumerate(lines[1:], 1)]
    table = read(tmp_path, "\n".join([f"{lines[0]},day,note,five,blank", *more]))
    assert_clean(table)
    assert list(table.left_out) == ["day", "note", "blank", "five"]


def test_numbers_can_be_categories_on_request(tmp_path):
    content = CLEAN.replace("red", "1").replace("blue", "2")
    assert read(tmp_path, content, categories=["Colour"]).schema.input_names[1] == "colour=1"


def test_workbooks(tmp_path):
    pytest.importorskip("openpyxl")
    (tmp_path / "a.csv").write_text(CLEAN)
    frame = pd.read_csv(tmp_path / "a.csv")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.to_excel(book, sheet_name="May", index=False, startrow=2, startcol=1)
        frame[:2].to_excel(book, sheet_name="June", index=False)
    assert_clean(read(tmp_path, None, name="a.xlsx", sheet="May"))
    with pytest.raises(ValueError, match="--sheet"):
        read(tmp_path, None, name="a.xlsx")
    with pytest.raises(ValueError, match="not an xlsx"):
        read(tmp_path, CLEAN, name="b.xlsx")


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="limit is 2,000"):
        read(tmp_path, "a," * 3000 + "\n")
    monkeypatch.setattr(reading, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="bytes, and the limit is 100"):
        read(tmp_path, CLEAN)
