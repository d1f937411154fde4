import re

import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.fitting import columns, numbers, problems, reading, screening
from neuroevo_jax.models.schema import Schema

ROWS = [(f"{1.5 * i}", ("red", "blue")[i % 2], f"{(i * 7) % 11 - 2.25}") for i in range(12)]
CLEAN = "air temp,colour,load\n" + "".join(",".join(row) + "\n" for row in ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
DROP = {"drop_bad_rows": True}


def read(tmp_path, content, decimal=None, choices=None, name="a.csv", **options):
    if content is not None:
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    cells = columns.Cells(reading.read_table(tmp_path / name, name="load", **options), decimal)
    return problems.make_problem(cells, problems.Choices("load", **choices or {}))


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
        (CLEAN.replace("red", "Red.", 1), {"choices": {"merge": ["colour"]}}),
        (EUROPEAN, {"decimal": ","}),
        (EUROPEAN, {}),
        ("Report for May\n\n" + CLEAN, {"header_row": 3}),
        ("Report for May\n" + CLEAN, {}),
        ("Report,,\nload,,\n" + CLEAN, {}),
        ("The load in May\nby colour; all sites\n\n" + EUROPEAN, {}),
        ("Target,load,2024\n" + CLEAN, {}),
        ("sep=;\n" + EUROPEAN, {}),
        ('\ufeff"sep=|"\r\nload\r\n' + CLEAN.replace(",", "|"), {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_everyday_spellings_give_the_same_problem(tmp_path, content, options):
    assert_clean(read(tmp_path, content, **options))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (EUROPEAN.replace("\n4,5", "\n4.5"), "two decimal marks"),
        ("a;load\n995;1\n1.006;2\n870;3\n1.200;4\n", "line 3.*'1.006'.*grouped thousands"),
        ("a\tload\n995\t1\n1,006\t2\n870\t3\n1,200\t4\n", "line 3.*'1,006'.*--decimal"),
        (re.sub(r"\n[\d.]+", r"\g<0>kg", CLEAN), "line 2.*'0.0kg' is not a plain number"),
        ("a|load\n995|1\n1.006|2\n870|3\n1.200|4\n", "line 3.*'1.006'.*--decimal"),
        ("a,load\n1,1\nnone,2\n2,3\n3,4\n", "line 3.*'none' is not a number"),
        (re.sub(r"\n[\d.]+", r"\g<0> km/h", CLEAN), "'0.0 km/h' is not a plain number"),
        (re.sub(r"\n([\d.]+)", r"\nUSD \1", CLEAN), "'USD 0.0' is not a plain number"),
        (CLEAN.replace("\n4.5,", "\n4.5kg,"), "line 5.*'4.5kg' is not a plain number"),
        (CLEAN.partition("\n")[2], "--header-row"),
        (CLEAN.replace("air", "°").encode("cp1252"), "--encoding"),
        (
            CLEAN.replace("\n4.5,", "\n\nbroken,"),
            "line 6, column 'air temp': 'broken'.*--drop-bad-rows",
        ),
        (CLEAN.replace("\n4.5,", "\n1e999,"), "line 5"),
        (CLEAN.replace("\n4.5,blue", "\n4.5"), "line 5 has 2 cells"),
        (CLEAN.replace("\n4.5,", "\n4,5,"), "line 5 has 4 cells"),
        (re.sub(r"\n[\d.]+", r"\g<0>%", CLEAN), "'0.0%' is not a plain number"),
        (CLEAN + "99,Total,30\n", "line 14.*summary row"),
        (CLEAN.replace("colour", "load"), "two columns"),
        ("", "empty"),
        ("a,load\n", "no rows"),
        ("a,load\n1,2\n", "needs 4"),
    ],
)
def test_anything_doubtful_names_its_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


def test_bad_rows_can_be_dropped_but_a_wrong_decimal_mark_cannot(tmp_path):
    table = read(tmp_path, CLEAN + "hot,red,1\n3,red,off\n", choices=DROP)
    assert_clean(table)
    assert list(table.dropped) == [14, 15]
    with pytest.raises(ValueError, match="--decimal"):
        read(tmp_path, EUROPEAN, ".", DROP)


def test_what_is_left_out_is_reported(tmp_path):
    lines = CLEAN.splitlines()
    more = [f"{line},2024-01-{i:02},item {i}x,5," for i, line in enumerate(lines[1:], 1)]
    table = read(tmp_path, "\n".join([f"{lines[0]},day,note,five,blank", *more]))
    assert_clean(table)
    assert list(table.left_out) == ["day", "note", "blank", "five"]


def test_numbers_can_be_categories_on_request(tmp_path):
    content = CLEAN.replace("red", "1").replace("blue", "2")
    assert (
        read(tmp_path, content, choices={"categories": ["Colour"]}).schema.input_names[1]
        == "colour=1"
    )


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


def with_column(name, cells, separator=","):
    lines = CLEAN.replace(",", separator).splitlines()
    return "\n".join(map(separator.join, zip([name, *cells], lines, strict=True)))


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (['"3,079.01"', "12.5"], ","),
        (["3.079,01", "12,5"], ";"),
        (["3 079,01", "12,50"], ";"),
        (["3'079.01", "1.25e1"], ";"),
    ],
)
def test_grouped_thousands_that_leave_no_doubt(tmp_path, cells, separator):
    table = read(tmp_path, with_column("price", cells * 6, separator))
    assert table.problem.x[:, 0].tolist() == [3079.01, 12.5] * 6


@pytest.mark.parametrize("gap", ["", "NA", "?", "n/a", "NaN", "null", "#N/A"])
def test_a_gap_in_an_input_keeps_its_row_and_one_in_the_target_does_not(tmp_path, gap):
    table = read(tmp_path, CLEAN + f"{gap},red,1\n3,red,{gap}\n")
    np.testing.assert_array_equal(table.problem.x[12:], [[np.nan, 0, 1]])
    assert (table.unlabelled, table.dropped) == ([15], {})


@pytest.mark.parametrize("gap", ["", "NA", "?"])
@pytest.mark.parametrize("classes", [("no", "yes"), ("NG", "OK")])
def test_a_gap_is_no_class(tmp_path, gap, classes):
    answers = [*classes, gap] * 4
    table = read(tmp_path, "a,load\n" + "".join(f"{i / 3},{a}\n" for i, a in enumerate(answers)))
    assert (table.problem.classes, table.unlabelled) == (classes, [4, 7, 10, 13])


def test_codes_are_labels_spelt_as_given(tmp_path):
    codes = zip(["00501", "10001"] * 6, ["007", "010", "012"] * 4, strict=True)
    table = read(tmp_path, "zip,load\n" + "\n".join(map(",".join, codes)))
    assert table.problem.classes == ("007", "010", "012")
    assert table.schema.input_names == ("zip=00501", "zip=10001")


SCATTERED = [7310, 412, 95021, 1288, 560, 30417, 2209, 871, 64003, 150, 18876, 4025]


@pytest.mark.parametrize("name", ["id", "CustomerID", "order no.", "index", "Unnamed: 0"])
@pytest.mark.parametrize("numbers", [range(1, 13), SCATTERED])
def test_an_id_is_left_out_unless_it_is_asked_for(tmp_path, name, numbers):
    table = read(tmp_path, with_column(name, map(str, numbers)))
    assert_clean(table)
    assert "an id" in table.left_out[name]
    for flag in ("keep", "inputs"):
        assert read(tmp_path, None, choices={flag: [name]}).problem.x[:, 0].tolist() == [*numbers]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("dose", range(0, 60, 5)),
        ("year", range(2012, 2000, -1)),
        ("age", [3, 1, 4, 12, 5, 9, 2, 6, 8, 7, 11, 10]),
        ("kwh", sorted(SCATTERED)),
        ("patient", SCATTERED),
        ("store_id", [1, 2, 3] * 4),
    ],
)
def test_a_column_that_may_be_an_id_is_asked_about(tmp_path, name, numbers):
    with pytest.raises(ValueError, match=f"'{name}'.*--keep or in --ignore"):
        read(tmp_path, with_column(name, map(str, numbers)))
    assert read(tmp_path, None, choices={"keep": [name]}).problem.x[:, 0].tolist() == [*numbers]
    assert_clean(read(tmp_path, None, choices={"ignore": [name]}))


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Reynolds number", SCATTERED),
        ("mass index", SCATTERED),
        ("acid", SCATTERED),
        ("year", np.arange(12) // 2 + 2000),
        ("pipe ID", np.arange(12) / 4),
    ],
)
def test_other_numbers_are_used(tmp_path, name, numbers):
    table = read(tmp_path, with_column(name, map(str, numbers)))
    assert table.problem.x[:, 0].tolist() == [*numbers]


@pytest.mark.parametrize(
    ("rest", "found", "codes"),
    [
        ([0, 150, 320], [-999, 9999.9], (-999, 9999.9)),
        ([-40, 3, 1e6], [-999, 9999], (-999,)),
        (range(999), [999], ()),
        ([699, 799, 899], [999], ()),
        ([1, 2, 3], [-1e12, -1, 5e6], ()),
    ],
)
def test_only_a_known_code_outside_the_rest_is_a_gap(rest, found, codes):
    assert screening.gap_codes(np.array([*rest, *found, np.nan])) == codes


def test_a_code_is_a_gap_in_an_input_and_in_the_target(tmp_path):
    table = read(tmp_path, f"{CLEAN}999999,red,1\n3,red,-999\n")
    np.testing.assert_array_equal(table.problem.x[12:], [[np.nan, 0, 1]])
    assert table.unlabelled == [15]
    kept = read(tmp_path, None, choices={"keep": ["air temp,load"]}).problem
    assert (kept.x[12, 0], kept.y[13, 0]) == (999999, -999)


def test_other_codes_are_declared(tmp_path):
    assert read(tmp_path, f"{CLEAN}-77,red,1\n3,red,5e9\n").unlabelled == []
    table = read(tmp_path, None, choices={"missing": [-77, 5e9]})
    np.testing.assert_array_equal(table.problem.x[12:], [[np.nan, 0, 1]])
    assert table.unlabelled == [15]


@pytest.mark.parametrize("labels", [("1", "2", "-1"), ("1", "2", "-1.0"), ("a", "b", "-1")])
def test_a_declared_code_is_no_label(tmp_path, labels):
    rows = "".join(f"{i / 3},{label}\n" for i, label in enumerate(labels * 4))
    table = read(tmp_path, f"a,load\n{rows}", choices={"categories": ["load"], "missing": [-1]})
    assert table.problem.classes == labels[:2]
    assert table.unlabelled == table.coded["load"].index.tolist() == [4, 7, 10, 13]


def test_a_code_is_no_class(tmp_path):
    rows = "".join(f"{i / 3},{label}\n" for i, label in enumerate([0, 1, -999] * 4))
    assert read(tmp_path, f"a,load\n{rows}").problem.classes == (0, 1)


def test_alike_classes_are_asked_about(tmp_path):
    rows = "".join(f"{i / 3},{label}\n" for i, label in enumerate(["Co", "CO", "Co", "Fe"] * 4))
    with pytest.raises(ValueError, match=r"'Co' and 'CO'.*--keep.*--merge"):
        read(tmp_path, f"a,load\n{rows}")
    assert read(tmp_path, None, choices={"keep": ["load"]}).problem.classes == ("CO", "Co", "Fe")
    assert read(tmp_path, None, choices={"merge": ["load"]}).problem.classes == ("Co", "Fe")


def test_two_encodings_of_an_accent_are_one_class(tmp_path):
    rows = "".join(f"{i / 3},{t}\n" for i, t in enumerate(["\u00e9", "e\u0301", "\u00e9", "a"] * 4))
    assert read(tmp_path, f"a,load\n{rows}").problem.classes == ("a", "\u00e9")


def model_of(table):
    genome = ne.MatrixGenome(np.ones((table.problem.arity[0] + 2, 1)), 1)
    return ne.Model(genome, table.problem.fit_scaling(), table.schema)


def new_rows(model, decimal=None, **texts):
    cells = columns.Cells(pd.DataFrame(texts), decimal)
    return problems.model_inputs(cells, model, False), cells


def test_alike_categories_are_kept_apart(tmp_path):
    model = model_of(read(tmp_path, with_column("gene", ["AA", "Aa", "aa"] * 4)))
    assert model.input_names[:3] == ("gene=AA", "gene=Aa", "gene=aa")
    x, cells = new_rows(model, gene=["aa", "AA", "Aa"], air_temp="1", colour=["red", "RED", "red"])
    assert (x.gene.tolist(), cells.merged) == (["aa", "AA", "Aa"], {"colour": {"RED": "red"}})
    with pytest.raises(ValueError, match="'aA' is none of"):
        new_rows(model, gene=["aA"], air_temp="1", colour="red")


def test_one_column_never_stands_for_two_inputs(tmp_path):
    model = model_of(read(tmp_path, "Co,CO,load\n.1,.5,1\n.2,.3,2\n.5,.1,4\n.3,.2,3\n"))
    with pytest.raises(ValueError, match="only 'CO'"):
        new_rows(model, CO=["1"])


@pytest.mark.parametrize("decimal", [",", None])
def test_a_model_remembers_its_decimal_mark(tmp_path, decimal):
    model_of(
        read(tmp_path, with_column("price", ["1", "2"] * 6, ";").replace(".", ","), decimal)
    ).save(tmp_path / "m.npz")
    model = ne.load(tmp_path / "m.npz")

    def price(text, temperature="1", decimal=None):
        return new_rows(model, decimal, price=[text], air_temp=temperature, colour="red")[0].price[
            0
        ]

    assert [price(text) for text in ("8.000", "8,000", "8.5")] == [8000, 8, 8.5]
    assert price("8.000", decimal=".") == 8
    with pytest.raises(ValueError, match="--decimal"):
        price("8.000", temperature="1.5")

    pytest.importorskip("openpyxl")
    book = pd.DataFrame({"price": [8.125, 2.375], "air temp": 1, "colour": "red"})
    book.to_excel(tmp_path / "new.xlsx", index=False)
    cells = columns.Cells(reading.read_table(tmp_path / "new.xlsx"))
    assert problems.model_inputs(cells, model, False).price.tolist() == [8.125, 2.375]


def test_a_code_in_float32_is_known():
    column = np.float64(np.float32([-999.9, 3, 50, 320]))
    assert screening.gap_codes(column) == (column[0],)


@pytest.mark.parametrize(
    "labels", [("Cl", "Na"), ("effect", "null"), ("+", "-"), ("AF", "AS", "EU", "NA"), ("3G", "4G")]
)
def test_labels_that_look_like_gaps_or_units(tmp_path, labels):
    rows = "".join(f"{i / 3},{label}\n" for i, label in enumerate(labels * 4))
    assert read(tmp_path, f"a,load\n{rows}").problem.classes == labels


def test_a_row_that_holds_the_targets_name_is_no_header(tmp_path):
    rows = "".join(f"{i},{i / 3},{('load', 'idle')[i % 2]}\n" for i in range(8))
    assert read(tmp_path, f",a,load\n{rows}").schema.input_names == ("a",)


def test_the_only_input_is_the_x_of_a_curve_unless_it_is_an_id(tmp_path):
    rows = "".join(f"{i},{i**0.5}\n" for i in range(12))
    assert read(tmp_path, f"dose,load\n{rows}").left_out == {}
    with pytest.raises(ValueError, match="an id"):
        read(tmp_path, f"id,load\n{rows}")


@pytest.mark.parametrize("code", [-9999, -99999.9])
def test_codes_for_missing_may_be_in_many_rows(tmp_path, code):
    values = np.random.default_rng(0).normal(30, 5, (120, 3)).round(2)
    values[::8, 0] = values[1::8, 1] = code
    table = read(tmp_path, pd.DataFrame(values, columns=["a", "b", "load"]).to_csv(index=False))
    assert (np.isnan(table.problem.x).sum(), np.nanmin(table.problem.x) > 0) == (30, True)


def test_predicting_names_far_values_and_codes_that_are_new(tmp_path):
    model = model_of(read(tmp_path, CLEAN))
    assert problems.far_lines(pd.DataFrame({"air temp": [30, -99], "colour": "red"}), model) == [1]
    assert problems.unmet_codes(pd.DataFrame({"air temp": [-999.0]}), model) == {
        "air temp": (-999,)
    }


def test_the_library_takes_no_code_for_a_quantity():
    with pytest.raises(ValueError, match="code '00501'"):
        ne.Regression(pd.DataFrame({"a": [1.5, 2], "shop": ["00501", "10001"]}), [0, 1])


def test_whole_categories_stay_known_beside_a_gap():
    schema = Schema.of_columns({"group": ("0", "2")})
    inputs = schema.select_inputs(pd.DataFrame({"group": [2, 0, None]}))
    np.testing.assert_array_equal(inputs, [[0, 1], [1, 0], [np.nan, np.nan]])


@pytest.mark.parametrize("size", [0, 1, 5000])
def test_texts_of_any_length_share_a_shape_only_if_they_have_it(size):
    random = np.random.default_rng(size)
    stems = ["", "abcdefg", "abcdefgh", "é" * 8, "x" * 23, "0123456789" * 4]
    cells = [
        random.choice(stems) + "".join(random.choice(list("07a²"), random.integers(0, 4)))
        for _ in range(size)
    ]
    texts = numbers.Texts.of(pd.Series(cells, dtype=object))
    wanted = [re.sub("(?<=[0-9])[0-9]", "1", cell) for cell in cells]
    assert [texts.shapes[place] for place in texts.places] == wanted
    assert len(texts.shapes) == len(set(wanted))


def test_no_pattern_tells_a_text_from_its_shape():
    random = np.random.default_rng(0)
    letters = list("0001123456789..,, -+eEm²%$/:\n\u00a0")
    cells = ["".join(random.choice(letters, random.integers(0, 8))) for _ in range(20_000)]
    texts = numbers.Texts.of(pd.Series(cells, dtype=object))
    unshaped = numbers.Texts(texts.whole, cells, np.arange(len(cells)))
    assert len(texts.shapes) < len(set(cells))
    for read in (
        lambda own: own.are(numbers.DRESSED),
        lambda own: own.are(numbers.WITH_UNIT),
        lambda own: numbers.values_of(own, "."),
        lambda own: numbers.values_of(own, ","),
        numbers.doubtful,
    ):
        assert read(texts).any()
        pd.testing.assert_series_equal(read(texts), read(unshaped))
