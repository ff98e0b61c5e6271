"""The command line's file reader, without any model."""

import _thread
import math
import signal
import threading
import time

import pandas as pd
import pytest

from jaxtree._cli.messages import UserError
from jaxtree._cli.reading import text_file
from jaxtree._cli.reading.column_types import conform, infer
from jaxtree._cli.reading.header import Wanted
from jaxtree._cli.reading.opening import open_table
from jaxtree._cli.reading.options import ReadOptions

PLAIN = "city,size,y\nKöln,1.5,yes\nOslo,,no\nNone,3,yes\n"
EXPECTED = {"city": ["Köln", "Oslo", "None"], "size": [1.5, None, 3.0], "y": ["yes", "no", "yes"]}


def as_list(cells):
    return [None if pd.isna(cell) else cell for cell in cells]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_table(path, Wanted(["y"]), ReadOptions(**options)) as table:
            readings = {name: infer(table, index) for index, name in enumerate(table.names) if name}
            frame = table.frame([reading.sql for reading in readings.values()])
        return {name: as_list(frame[index]) for index, name in enumerate(readings)}

    return read


@pytest.fixture
def column(read):
    return lambda *cells, **options: read("x|y\n" + "".join(f"{cell}|a\n" for cell in cells), **options)["x"]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\n", 2),
        PLAIN.rstrip(),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " ,\t "),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", '\n\n  \n,,,,\n"","",""\n'),
        PLAIN.replace("ö", "o\u0308"),
        PLAIN.replace("Oslo,,", '"Oslo","NA",'),
        'Report for May\nby,"Ann, Bo"\n\n' + PLAIN,
    ],
)
def test_one_table_saved_in_many_ways(read, content):
    assert read(content) == EXPECTED


def test_a_file_of_many_blocks(read, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK", 2)
    monkeypatch.setattr(text_file, "HEADER_WITHIN", 2)
    assert read(PLAIN.replace("\n", "\n \n,\n")) == EXPECTED


def test_skipped_lines_are_noted(read, capsys):
    read("Title\n\n" + PLAIN)
    assert "skipped 2 lines" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "cp1252"])
def test_another_encoding_needs_its_flag(read, encoding):
    with pytest.raises(UserError, match="--encoding"):
        read(PLAIN.encode(encoding))
    assert read(PLAIN.encode(encoding), encoding=encoding) == EXPECTED


def test_another_separator_needs_its_flag(read):
    with pytest.raises(UserError, match="--sep"):
        read(PLAIN.replace(",", ":"))
    assert read(PLAIN.replace(",", ":"), sep=":") == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1", "fewer fields"), ("1,2,3", "more fields"), ("1,2,", "more fields"), ('"1,2', "quote")],
)
@pytest.mark.parametrize("gap", ["", "\n\n"])
def test_a_ragged_row_is_refused_with_its_line(read, row, cause, gap):
    with pytest.raises(UserError, match=f"Line {6 + len(gap)} .*{cause}"):
        read(f'title\nx,y\n"two\nlines",a\n1,b\n{gap}{row}\n2,c\n')


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "is empty"), ("a,a,y\n1,2,3\n", "several columns named 'a'"), ("x,yy\n1,2\n", "Did you mean 'yy'")],
)
def test_bad_headers(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_odd_column_names(read):
    assert list(read(',a,A,"it\'s ""x""\nhere",y\n0,1,2,3,4\n')) == [
        "column1",
        "a",
        "A",
        'it\'s "x"\nhere',
        "y",
    ]


def test_missing_markers(column):
    assert column(1, "", "NA", "N/A", "n/a", "?", "NaN", "#N/A", "NULL") == [1.0] + [None] * 8
    assert column("NA", "-", "", na=["-"]) == ["NA", None, None]


def test_a_type_comes_from_all_rows(column):
    assert column(*[1] * 30_000, 2.5)[-1] == 2.5
    with pytest.raises(
        UserError, match=r"'oops' in data row 30,001.*--na.*--decimal.*--thousands.*--categorical"
    ):
        column(*[1] * 30_000, "oops")


def test_what_is_a_number(column):
    assert column("1e3", "-inf", "+.5", "0") == [1000, -math.inf, 0.5, 0]
    for texts in (["007", "12"], ["1_2", "3_4"], ["1.2.3", "1.2.4"], ["10.0.0.1"], ["true", "false"]):
        assert column(*texts) == texts


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1234,5", {"decimal": ","}),
        ("1,234.5", {"thousands": ","}),
        ("1.234,5", {"decimal": ",", "thousands": "."}),
        ("1\u00a0234,5", {"decimal": ",", "thousands": " "}),
        ("1'234.5", {"thousands": "'"}),
    ],
)
def test_other_number_marks_need_their_flags(column, cell, options):
    with pytest.raises(UserError, match="--decimal and --thousands"):
        column(cell, 7)
    assert column(cell, 7, **options) == [1234.5, 7]


@pytest.mark.parametrize(("cell", "options"), [("12,5", {"thousands": ","}), ("1.234", {"decimal": ","})])
def test_a_mark_in_the_wrong_place_is_not_ignored(column, cell, options):
    with pytest.raises(UserError, match=cell):
        column(cell, 7, **options)


def test_numbers_with_units_draw_a_warning(column, capsys):
    column(*[f"{n} kg" for n in range(20)])
    assert "numbers with a unit" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/01/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31 Jan 2024",
        "2024-01-31T02:00:00+02:00",
    ],
)
def test_dates(column, cell):
    assert column(cell, "") == [pd.Timestamp("2024-01-31"), None]


def test_dates_that_could_be_either_need_a_format(column):
    with pytest.raises(UserError, match=r"day first or month first.*'01/02/2024'.*--date-format"):
        column("01/01/2024", "01/02/2024")
    assert column("01/02/2024", date_format="%d/%m/%Y") == [pd.Timestamp("2024-02-01")]
    assert column("01/02/2024", date_format="%m/%d/%Y") == [pd.Timestamp("2024-01-02")]
    with pytest.raises(UserError, match="--date-format"):
        column("01/02/2024", date_format="%Q")


def test_an_odd_value_among_dates_is_shown(column):
    with pytest.raises(UserError, match=r"'2024-02-30'.*--na"):
        column(*["2024-01-31"] * 9, "2024-02-30")


@pytest.mark.parametrize("name", ["a[1].parquet", "*.parquet", "it's.PARQUET", "y=7/no suffix"])
def test_a_parquet_file_is_one_file_whatever_its_name(read, tmp_path, name):
    pd.DataFrame({"decoy": [1]}).to_parquet(tmp_path / "a1.parquet")
    assert read(pd.DataFrame(EXPECTED).to_parquet(), name) == EXPECTED


def test_a_damaged_parquet_file_is_refused(read):
    with pytest.raises(UserError, match="not a whole Parquet file"):
        read(b"PAR1 and no more")


def test_ctrl_c_stops_a_running_query(tmp_path, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    (tmp_path / "a.csv").write_text(PLAIN)
    with (
        pytest.raises(KeyboardInterrupt),
        open_table(tmp_path / "a.csv", Wanted(["y"]), ReadOptions()) as table,
    ):
        threading.Timer(0.3, _thread.interrupt_main).start()
        start = time.monotonic()
        table.one("SELECT max(hash(range)) FROM range(10_000_000_000)")
    assert time.monotonic() - start < 2.3


def test_a_settled_kind_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text("code,size,day,y\n12,007,01/02/2024,big\n")
    with open_table(tmp_path / "a.csv", Wanted(["y"]), ReadOptions()) as table:
        readings = [conform(table, 0, "category"), conform(table, 1, "number")]
        readings.append(conform(table, 2, "datetime", "day first"))
        assert list(table.frame([each.sql for each in readings]).iloc[0]) == [
            "12",
            7,
            pd.Timestamp("2024-02-01"),
        ]
        with pytest.raises(UserError, match="must hold numbers, but has 'big'"):
            conform(table, 3, "number")


@pytest.mark.parametrize(
    "options",
    [{"encoding": "klingon"}, {"encoding": "hex"}, {"sep": "ab"}, {"decimal": "x"}, {"thousands": "."}],
)
def test_bad_reading_flags(options):
    with pytest.raises(UserError, match=f"--{next(iter(options))}"):
        ReadOptions(**options)


def test_a_marker_that_is_a_number_is_compared_as_one(column):
    assert column("-200,0", "-200", "-2e2", "1,5", na=["-200"], decimal=",") == [None, None, None, 1.5]
    assert column("-9,90", "1", na=["-9.9"], decimal=",") == [None, 1]
    assert column("007", "7", "7.0", "a", na=["7"]) == ["007", None, None, "a"]


def test_what_programs_write_for_a_missing_value(column):
    assert column("Nan", "nan", "NaN", "<NA>", "NaT", "null") == ["Nan"] + [None] * 5


@pytest.mark.parametrize(
    "cell",
    [
        "2024-06-01 14:00:00 +0200",
        "2024-06-01 14:00+02",
        "2024-06-01 14:00:00 +0200 CEST",
        "2024-06-01 06:30:00 -05:30",
        "2024-06-01T12:00:00.000Z",
        "2024-06-01 12:00:00 GMT",
        "2024-06-01 14:00:00 UTC+2",
        "2024-06-01 13:00:00 Europe/London",
        "1 Jun 2024 2:00 PM +0200",
    ],
)
def test_times_with_a_zone(column, cell):
    assert column(cell, "") == [pd.Timestamp("2024-06-01 12:00"), None]


@pytest.mark.parametrize("zone", ["BST", "CET", "ET"])
@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_an_abbreviated_zone_is_refused_by_name(column, zone, date_format):
    with pytest.raises(UserError, match=f"in the zone {zone}"):
        column(f"2024-06-01 13:00:00 {zone}", date_format=date_format)


def test_another_separator_is_named(read):
    with pytest.raises(UserError, match=r"seem to be separated by spaces\. Give --sep space"):
        read("x y\n1,5 a\n")
    with pytest.raises(UserError, match=r"separated by spaces\. Give --sep space"):
        read("  x    y\n1.5    a\n")
    with pytest.raises(UserError, match="separated by ','"):
        read(PLAIN, sep=";")


def test_identifiers_are_not_numbers_with_a_unit(column, capsys):
    column(*[f"{7000 + n}-VHAE{chr(65 + n)}" for n in range(20)])
    column(*[f"{n + 1}{chr(65 + n % 6)}" for n in range(20)])
    assert capsys.readouterr().err == ""


def test_a_wrong_encoding_is_named(read):
    with pytest.raises(UserError, match="marked as UTF-8, but is to be read as cp1252"):
        read("\ufeff" + PLAIN, encoding="cp1252")
    with pytest.raises(UserError, match="It was read as cp1252"):
        read("x,ÿ\n1,2\n", encoding="cp1252")


def test_an_odd_value_among_durations_is_shown(column):
    with pytest.raises(UserError, match="'soon' in data row 10"):
        column(*["0 days 01:00:00"] * 9, "soon")
    assert column(*["30 days"] * 9, "never")[-2:] == ["30 days", "never"]
