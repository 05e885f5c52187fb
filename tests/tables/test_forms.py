"""The ways in which people write a table, each read as its clean twin."""

import pytest

from tests.support.service import ok, refusal


def rows_of(api, dataset, limit=100_000):
    return ok(api.get(f"/v1/datasets/{dataset['id']}/rows", params={"limit": limit}))["items"]


def column(api, cells, separator=";", **options):
    """Upload these cells as the column `x`; give its type, its values and the notes."""
    lines = [f"x{separator}n", *(f"{cell}{separator}{at}" for at, cell in enumerate(cells))]
    dataset = api.upload("\n".join(lines), **options)
    values = [row["x"] for row in rows_of(api, dataset)]
    return dataset["columns"][0]["type"], values, " ".join(dataset["notes"])


def refused(api, text, status=422, **options):
    return refusal(api.post("/v1/datasets", params=options, content=text), status)


CLEAN = [
    {"city": "Oslo", "price": 1200.5, "rooms": 3},
    {"city": "São Paulo", "price": 950, "rooms": 2},
    {"city": "Lima", "price": -3.25, "rooms": 4},
]
PLAIN = "city,price,rooms\nOslo,1200.5,3\nSão Paulo,950,2\nLima,-3.25,4\n"
GERMAN = "city;price;rooms\nOslo;1.200,5;3\nSão Paulo;950;2\nLima;-3,25;4\n"
LAYOUTS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "spaces after commas": PLAIN.replace(",", ", "),
    "quotes after spaces": PLAIN.replace(",", ", ").replace("950", '"950"'),
    "single quotes": PLAIN.replace("Oslo", "'Oslo'").replace("Lima", "'Lima'"),
    "aligned": 'city  price rooms\nOslo 1200.5 3\n"São Paulo"   950 2\n  Lima -3.25\t4\n',
    "aligned, unquoted": PLAIN.replace(",", "   "),
    "decimal commas": GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": PLAIN.replace("\n", "\r"),
    "utf-16": PLAIN.encode("utf-16"),
    "mark before a quoted header": PLAIN.replace("city", '"city"').encode("utf-8-sig"),
    "title": "House prices, 2024\n\n" + PLAIN,
    "padded title": "House prices,,\n,,\n" + PLAIN,
    "key and value lines": "Exported:,2024-01-31\nBy:,Ann\n\n" + PLAIN,
    "comments": "# made by a script\n# on Monday\n" + PLAIN.replace("Lima", "# south\nLima"),
    "empty rows": PLAIN.replace("Lima", "\n,,\nLima") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "totals": PLAIN + "Total,2147.25,9\n",
    "totals and a footnote": PLAIN + "\nTotal,2147.25,\nSource: the land registry\n",
    "units": PLAIN.replace("rooms\n", "rooms\n,EUR,count\n"),
    "dashes for units": PLAIN.replace("rooms\n", "rooms\n,$,-\n"),
    "ruled header": PLAIN.replace("rooms\n", "rooms\n---,---,---\n").replace(",", "|"),
    "groups over the header": "Place,Figures,Figures\n" + PLAIN,
    "names on two rows": PLAIN.replace("city,price,rooms", ",Figures,\ncity,price,rooms"),
    "units and descriptions": PLAIN.replace(
        "rooms\n", "rooms\nWhere,How much,How many\n,EUR,count\n"
    ),
    "psql": PLAIN.replace("rooms\n", "rooms\n----+---+---\n").replace(",", " | ") + "(3 rows)\n",
    "mysql": "".join(f"+---+---+---+\n|{line.replace(',', '|')}|\n" for line in PLAIN.splitlines()),
    "subtotals": PLAIN.replace("Lima", "North Total,2150.5,5\nLima") + "Grand Total,2147.25,9\n",
    "totals on top": PLAIN.replace("Oslo", "All,2147.25,9\nOslo"),
    "header again": PLAIN.replace("Lima", "city,price,rooms\nLima"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_reads_as_the_clean_table(api, layout):
    assert rows_of(api, api.upload(LAYOUTS[layout])) == CLEAN


def test_the_answer_says_what_was_detected(api):
    dataset = api.upload(("Prices\n" + GERMAN + "Total;2.147,25;9").encode("cp1252"))
    assert dataset["detected"] == {
        "format": "csv",
        "encoding": "cp1252",
        "separator": ";",
        "decimal": ",",
        "header": True,
    }
    assert "Skipped 1 line" in dataset["notes"][0]
    assert dataset["notes"][1] == "Line 6 was left out as a row of totals."


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2,3\n4,5,6\n7,8,9", ["column_1", "column_2", "column_3"], 3),
        ("1,5\n2,5\n3,5", ["column_1", "column_2"], 3),
        ("1,5;2,5\n3,5;4,25", ["column_1", "column_2"], 2),
        ("1.5 2.5\n3.5 4.5", ["column_1", "column_2"], 2),
        ("red,5\nblue,6", ["column_1", "column_2"], 2),
        ("ham\thi there\nspam\twin\nham\tok", ["column_1", "column_2"], 3),
        ("y,1\nn,2\nn,3", ["column_1", "column_2"], 3),
        ("1,2", ["column_1", "column_2"], 1),
        ("x,y\n1,2", ["x", "y"], 1),
        ("name,colour\nann,red\nbob,blue", ["name", "colour"], 2),
        ("x,2\n1.5,7\n2.5,9", ["x", "2"], 2),
        ("0,1,2\n0.5,1.5,3.5\n0.1,0.2,0.4", ["0", "1", "2"], 2),
        ("land,2019,2020\nFR,5,7\nDE,8,4", ["land", "2019", "2020"], 2),
        ("a,a,a_2\n1,2,3", ["a", "a_3", "a_2"], 1),
        (",x\n0,5\n1,6", ["column_1", "x"], 2),
        ('"a" "b"\n"r1" 5 6\n"r2" 7 9', ["column_1", "a", "b"], 2),
        ("# x y\n1 2\n3 4", ["x", "y"], 2),
        ("price\n1,5\n2,25", ["price"], 2),
        ("city\nNew York\nLos Angeles\n\n", ["city"], 2),
        ('x\n1\n""\n3', ["x"], 3),
        ("at\n2024-01-31 10:00\n2024-02-01 11:00", ["at"], 2),
        ("note\nhello, you\nfine\nall good here\nbye now", ["note"], 4),
        ("[id],[x]\n1,2\n3,4", ["[id]", "[x]"], 2),
        ("#,a\n1,2\n2,3", ["#", "a"], 2),
        ("#1001,5\n#1002,6", ["column_1", "column_2"], 2),
        ("oops,7,3\n1,2,3\n4,5,6", ["column_1", "column_2", "column_3"], 3),
        ("who,a,b\nAnn,-,-\nBo,1,2\nCy,3,4", ["who", "a", "b"], 3),
        ("a,b\nNA,NA\n1,2\n3,4", ["a", "b"], 3),
        ("a,b\n1,\n2,", ["a", "b"], 2),
        ("firm,x\nShell,1\nBP,2\nTotal,5\nEni,3", ["firm", "x"], 4),
        ("firm,x\nShell,1\nBP,2\nEni,4\nTotal,5", ["firm", "x"], 4),
    ],
)
def test_header_and_shape(api, text, names, rows):
    dataset = api.upload(text)
    assert ([each["name"] for each in dataset["columns"]], dataset["rows"]) == (names, rows)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2,25", "1.234,5", "1.000"], [1.5, 2.25, 1234.5, 1000]),
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1 234,5", "1\u00a0000", "1'000"], [1234.5, 1000, 1000]),
        (["950", "1,200", "35,000"], [950, 1200, 35000]),
        (["950", "1.200", "35.000"], [950, 1200, 35000]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["$1,200", "-$5", "($7.50)", "8 €", "USD 9"], [1200, -5, -7.5, 8, 9]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["−1.5", "2.5-", "+3", ".5", "1e3", "１２"], [-1.5, -2.5, 3, 0.5, 1000, 12]),
        (["1", "NA", "n/a", "?", "-", "null", "", "#DIV/0!", "inf"], [1] + [None] * 8),
        (["0.1", "2.2250738585072011e-308", "1e300"], [0.1, 2.2250738585072011e-308, 1e300]),
    ],
)
def test_numbers(api, cells, values):
    assert column(api, cells)[:2] == ("number", values)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2024-02-01"], "2024-02-01T00:00:00Z"),
        (["2024-02-01 10:00:00.5", "", "2024-02-02T11:00:00Z"], "2024-02-01T10:00:00.500000Z"),
        (["01/02/2024", "13/02/2024"], "2024-02-01T00:00:00Z"),
        (["02/01/24", "02/13/24"], "2024-02-01T00:00:00Z"),
        (["01.02.2024"], "2024-02-01T00:00:00Z"),
        (["2024/2/1 1:30 PM"], "2024-02-01T13:30:00Z"),
        (["1-Feb-24"], "2024-02-01T00:00:00Z"),
        (["February 1, 2024"], "2024-02-01T00:00:00Z"),
        (["Thu, 01 Feb 2024 12:00:00 -0530"], "2024-02-01T17:30:00Z"),
        (["2024-02-01T12:00:00.25+01:00"], "2024-02-01T11:00:00.250000Z"),
        (["18.00.00", "01.00.00"], "18:00:00"),
        (["6:05 pm"], "18:05:00"),
    ],
)
def test_dates(api, cells, first):
    kind, values, _ = column(api, cells)
    assert (kind, values[0]) == ("datetime", first)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["Yes", "no", "YES ", "Yes", "?"], "boolean", ["Yes", "no", "Yes", "Yes", None]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["F", "F"], "category", ["F", "F"]),
        (["red", " Red", "RED", "red", "NA"], "category", ["red"] * 4 + [None]),
        (["DE", "NA", "FR", ""], "category", ["DE", "NA", "FR", None]),
        (["None", "Brick", "-"], "category", ["None", "Brick", "-"]),
        (["aB3x", "Ab3X", "ab3X"], "category", ["aB3x", "Ab3X", "ab3X"]),
        (["1.2.10", "1.3.11"], "category", ["1.2.10", "1.3.11"]),
        (["0", "1", "2", "3+", "3+"], "category", ["0", "1", "2", "3+", "3+"]),
        (["[1, 2]", "[3, 4.5]"], "vector", [[1, 2], [3, 4.5]]),
        (["call me when you land", " Win a prize now"], "text", None),
        (["今日はとても良い天気ですね", "明日は雨が降るでしょう"], "text", None),
    ],
)
def test_other_types(api, cells, kind, values):
    found = column(api, cells, "\t")
    assert found[:2] == (kind, values or cells)


@pytest.mark.parametrize("before", [1, 5000])
@pytest.mark.parametrize("code", ["00501", "9007199254740993", "18446744073709551615", "A17"])
def test_codes_are_kept_exactly_wherever_they_first_appear(api, before, code):
    kind, values, notes = column(api, [*range(10_000, 10_000 + before), code], ",")
    assert (kind, values[0], values[-1]) == ("category", "10000", code)
    assert code in notes


def test_types_override_the_guess(api):
    assert column(api, ["007", "010"], types="x:number")[:2] == ("number", [7, 10])
    assert column(api, ["1.10", "1.1"], types="x:category")[:2] == ("category", ["1.10", "1.1"])
    assert column(api, ["10", "9"], types="x:category")[:2] == ("category", [10, 9])
    assert column(api, ["20240201"], types="x:datetime")[1] == ["2024-02-01T00:00:00Z"]
    assert 'Did you mean "price"?' in refused(api, PLAIN, types="prise:text")
    assert 'Did you mean "category"?' in refused(api, PLAIN, types="price:categry")
    assert 'Line 2, column "city": "Oslo" is not' in refused(api, PLAIN, types="city:number")


def test_a_late_fraction_or_marker_keeps_the_column_numeric(api):
    kind, values, _ = column(api, [*range(5000), "2.5", "NA"], ",")
    assert (kind, values[-3:]) == ("number", [4999, 2.5, None])


def test_one_stray_word_is_missing_and_noted(api):
    kind, values, notes = column(api, [*range(3000), "oops", 7], ",")
    assert (kind, values[-2:]) == ("number", [None, 7])
    assert '"oops" in line 3002' in notes
    assert "types=x:category" in notes


def test_a_recurring_extreme_is_noted_and_can_be_declared(api):
    cells = [*range(1, 20), "-200", "-200,0", "-200"]
    assert "missing=-200" in column(api, cells)[2]
    _, values, notes = column(api, cells, missing="-200")
    assert (values[-4:], notes) == ([19, None, None, None], "")


def test_a_carriage_return_within_a_cell_does_not_end_the_row(api):
    dataset = api.upload('a,b\n"one\rtwo",1\n"three\r\nfour ""x""",2\n', types="a:text")
    assert [row["a"] for row in rows_of(api, dataset)] == ["one\rtwo", 'three\r\nfour "x"']


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('a,b\n5" disk,1\n3" disk,2\n', ['5" disk', '3" disk']),
        ('a,b\n"say \\"hi\\", Al",1\nplain,2\n', ['say "hi", Al', "plain"]),
        ('a\tb\n"Hi" he said\t1\n"open\t2\nplain\t3\n', ['"Hi" he said', '"open', "plain"]),
        ("a,b\n'tis the season,1\nthe dogs',2\n", ["'tis the season", "the dogs'"]),
    ],
)
def test_irregular_quotes(api, text, cells):
    assert [row["a"] for row in rows_of(api, api.upload(text))] == cells


def test_rows_without_their_last_empty_cells_are_read_and_noted(api):
    dataset = api.upload("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1\n")
    assert [row["c"] for row in rows_of(api, dataset)] == [3, None, 8, None]
    assert "line 3" in dataset["notes"][0]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a;b\nx;1,234\ny;2,345", ["Line 2", '"b"', "decimal=comma"]),
        ("a,b\n1,01/01/2024\n2,01/02/2024", ["Line 3", '"b"', "dates=day_first"]),
        ("a,b\n1,13/01/2024\n2,01/13/2024", ["line 2", "line 3", '"b"', "dates="]),
        ("a,b\n" + "1,2\n" * 500 + "3,4,5\n6,7", ["Line 502 has 3 cells"]),
        ("a,b,c\n" + "1,2,3\n" * 500 + "4,5", ["Line 502 has 2 cells"]),
        ('a,b\n"x, y",1\n"open,2\nz,3', ["Line 3", "quote"]),
        ("a,b\n", ["no rows"]),
        ("id,price\n1,2,5\n2,3,5", ["Line 2 has 3 cells"]),
        ("\n\n", ["no rows"]),
        ("", ["empty"]),
    ],
)
def test_ambiguous_or_broken_text_is_refused_by_place(api, text, parts):
    detail = refused(api, text)
    assert all(part in detail for part in parts), detail


def test_options_settle_what_is_ambiguous(api):
    assert column(api, ["1,234"], decimal="comma")[1] == [1.234]
    assert column(api, ["1,234"], decimal=".")[1] == [1234]
    assert column(api, ["01/02/2024"], dates="month_first")[1] == ["2024-01-02T00:00:00Z"]
    assert rows_of(api, api.upload("7,3\n1,2", header=True)) == [{"7": 1, "3": 2}]
    assert rows_of(api, api.upload("a:b\n1:2", separator=":")) == [{"a": 1, "b": 2}]
    assert rows_of(api, api.upload("c,d\na,b\n1,2", skip=1)) == [{"a": 1, "b": 2}]
    cyrillic = api.upload("имя,b\nЯна,2".encode("cp1251"), encoding="cp1251")
    assert rows_of(api, cyrillic) == [{"имя": "Яна", "b": 2}]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Sales,,Cost\ncity,Q1,Q2,Q1", ["Sales Q1", "Sales Q2", "Cost Q1"]),
        ("city,Sales,,cost\n,Q1,Q2,", ["Sales Q1", "Sales Q2", "cost"]),
        ("city,Sales,,Cost\n,2023,2024,2023", ["Sales 2023", "Sales 2024", "Cost 2023"]),
        (",price,price,rooms\n,mean,max,mean\ncity,,,", ["price mean", "price max", "rooms mean"]),
        (",Old,,New,\ncity,a,b,a,b", ["Old a", "Old b", "New a", "New b"]),
    ],
)
def test_a_header_of_several_rows_gives_joined_names(api, header, names):
    rows = [[f"town {at}", *range(at, at + len(names))] for at in range(4)]
    dataset = api.upload("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    assert rows_of(api, dataset) == [dict(zip(["city", *names], row, strict=True)) for row in rows]


def test_a_label_like_a_totals_stays_where_the_figures_are_no_sums(api):
    assert api.upload("firm,a,b\nShell,1,2\nBP,3,4\nTotal Gas,5,1\nAll,2,2\nEni,7,8")["rows"] == 5


@pytest.mark.parametrize(
    ("cells", "kind", "values", "note"),
    [
        (["12 kg", "7,5kg", "0", ""], "number", [12, 7.5, 0, None], 'numbers of "kg"'),
        (["-3 °C", "21.5 °C"], "number", [-3, 21.5], "°C"),
        (["12 kg", "500 g", "3 kg"], "category", None, '"500 g" in line 3'),
        (["1.2k", "950", "3k"], "category", None, '"950" in line 3'),
        (["36 months", "60 months"] * 2, "category", None, "types=x:number"),
        (["12A", "14A", "1st", "2nd"], "category", None, ""),
        (["$ 1,200.00", "$ -"], "number", [1200, 0], ""),
        (['="00501"', '="10001"'], "category", ["00501", "10001"], ""),
        (["[1. 2.]", "{3,4}"], "vector", [[1, 2], [3, 4]], ""),
    ],
)
def test_units_and_other_dress(api, cells, kind, values, note):
    found = column(api, cells)
    assert found[:2] == (kind, values or cells)
    assert note in found[2]


def test_months_named_zones_and_other_dates(api):
    cells = ["Feb 2024", "02/2024", "2024年2月1日", "2024-01-31 19:00:00 EST"]
    cells += ["Thu Feb  1 00:00:00 2024", "Thu Feb 01 01:00:00 CET 2024", "0000-00-00"]
    assert column(api, cells)[1] == ["2024-02-01T00:00:00Z"] * 6 + [None]


@pytest.mark.parametrize("name", ["date", "Order Date", "created_at", "startDate"])
def test_day_numbers_under_a_name_for_dates_get_a_note(api, name):
    text = f"{name},price\n45322,45322\n45323,45323\n"
    (note,) = api.upload(text)["notes"]
    assert f"45322 stands for 2024-01-31, add types={name}:datetime" in note
    assert api.upload(text, types=f"{name}:datetime")["columns"][0]["min"] == "2024-01-31T00:00:00Z"


def test_months_as_spreadsheets_show_them_are_dates_unless_they_run_like_days(api):
    dataset = api.upload("month,day\nDec-23,Jan-01\nJan-24,Jan-02\nFeb-24,Jan-03\n")
    month, day = dataset["columns"]
    assert (month["min"], month["max"]) == ("2023-12-01T00:00:00Z", "2024-02-01T00:00:00Z")
    assert day["type"] == "category"
    assert "may be a day with no year" in dataset["notes"][1]
    wide = api.upload("shop,Jan-24,Feb-24\nOslo,,2\nLima,3,4\n")
    assert [column["name"] for column in wide["columns"]] == ["shop", "Jan-24", "Feb-24"]


@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n3,4\n", "a,b\n" + "1,2\n" * 30_000, '{"a":1}\n' * 2], ids=range(3)
)
def test_a_file_whose_line_breaks_curl_stripped_names_that_cause(api, text):
    response = api.post("/v1/datasets", content=text.replace("\n", ""))
    assert "`curl -d @file` strips them" in refusal(response)


def test_a_final_full_stop_makes_no_category_of_its_own(api):
    (column,) = api.upload("city\nLima\nlima.\nSt.\nLima\n", header=True)["columns"]
    assert column["top"] == [{"value": "Lima", "count": 3}, {"value": "St.", "count": 1}]
