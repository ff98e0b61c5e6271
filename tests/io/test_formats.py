"""One table in every format that the command line reads gives one model."""

import datetime
import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.externals import _arff as other_arff

import jaxtree
from jaxtree._io.messages import UserError
from tests.helpers import weka
from tests.helpers.commands import orders, words
from tests.helpers.reading import EXPECTED

pytest_plugins = ["tests.helpers.commands", "tests.helpers.reading"]


def shipments():
    frame = orders(60).drop(columns="days")
    frame.insert(0, "sent", pd.Timestamp("2024-01-25") + pd.to_timedelta(np.arange(60) * 7 % 20, unit="D"))
    frame.insert(0, "town", np.resize(["New York", 'the "Hub"', "Köln"], 60))
    is_slow = (frame["sent"] > "2024-02-09") | ((frame["town"] == "Köln") & (frame["kg"] < 2))
    return frame.assign(late=frame["late"].mask(is_slow, "very"))


def tree(path="m"):
    return jaxtree.export_text(jaxtree.load(path))


@pytest.fixture
def clean(cli):
    """The tree from a clean CSV."""
    shipments().to_csv("a.csv", index=False)
    cli("fit a.csv --target late --output m")
    assert all(name in tree() for name in ("town", "sent", "zip", "kg"))
    return tree()


def predictions(cli, arguments):
    return list(cli(f"predict m {arguments}").frame()["prediction"])


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(path)


def test_a_workbook_with_a_cover_a_title_and_empty_rows(cli, clean):
    frame = shipments()
    rows = [[None, *row] for row in [frame.columns, *frame.itertuples(index=False)]]
    untidy = [[], ["Shipments, 2024"], [], *rows[:9], [], [None, " "], *rows[9:]]
    write_workbook("a.xlsx", Cover=[["Made by Ann"]], Data=untidy, Few=rows[:4])
    assert "read the sheet 'Data'" in cli("fit a.xlsx --target late --output m").err
    assert tree() == clean
    assert predictions(cli, "a.xlsx --sheet 2") == list(frame["late"])
    assert "from 3 rows" in cli("fit a.xlsx --target late --sheet few --output m").out
    assert len(predictions(cli, "a.csv")) == 60  # the model does not remember the sheet
    assert "'Cover', 'Data', 'Few'" in cli("fit a.xlsx --target late --sheet Other", status=1).err
    assert "not a workbook" in cli("fit a.csv --target late --sheet Data", status=1).err


def test_the_cells_of_a_workbook_keep_their_meaning(cli):
    first = [1.5, datetime.datetime(2024, 2, 1, 9, 30), datetime.timedelta(hours=30), True, "a"]
    second = ["2,5", datetime.date(2024, 2, 2), "#DIV/0!", False, "b"]
    write_workbook("a.xlsx", Sheet=[[2024, "at", "took", "ok", "y"], first, second])
    assert (
        "2024 number 0 1.5 to 2.5 at date 0 2024-02-01 09:30:00 to 2024-02-02 "
        "took duration 1 1 days 06:00:00 to 1 days 06:00:00 ok category 0 'False', 'True'"
    ) in words(cli("fit a.xlsx --target y --decimal ,").out)


def test_damaged_and_empty_workbooks(cli):
    write_workbook("a.xlsx", Sheet=[])
    assert "is empty" in cli("fit a.xlsx --target y", status=1).err
    Path("a.xlsx").write_bytes(Path("a.xlsx").read_bytes()[:900])
    assert "cannot be read as a workbook" in cli("fit a.xlsx --target y", status=1).err


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("zst", "zstd")])
def test_compressed_text(cli, clean, suffix, codec):
    text = Path("a.csv").read_bytes()
    whole = b"".join(pa.compress(part, codec, asbytes=True) for part in (text[:99], text[99:]))
    Path(f"a.csv.{suffix}").write_bytes(whole)
    cli(f"fit a.csv.{suffix} --target late --output m")
    assert tree() == clean
    Path(f"a.csv.{suffix}").write_bytes(whole[:-20])
    assert f"not a whole {codec} file" in cli(f"fit a.csv.{suffix} --target late", status=1).err


@pytest.mark.parametrize("name", ["a.csv", "a.gz", "a.parquet"])
def test_standard_input(cli, clean, monkeypatch, name):
    Path("a.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes()))
    shipments().to_parquet("a.parquet")
    with open(name) as file:
        monkeypatch.setattr(sys, "stdin", file)
        cli("fit - --target late --output m")
        assert tree() == clean
        assert "standard input is empty" in cli("predict m -", status=1).err
    assert "only once" in cli("fit - --target late --test -", status=1).err


@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_a_file_without_a_header(cli, clean, sep):
    frame = shipments()
    frame.to_csv("b.csv", sep=sep, index=False, header=False)
    assert "--no-header" in cli("fit b.csv --target late", status=1).err
    assert "6 fields, but there are 2 names" in cli("fit b.csv --target b --names a,b", status=1).err
    cli(f"fit b.csv --target late --names {','.join(frame)} --output m")
    assert tree() == clean
    assert predictions(cli, "b.csv") == predictions(cli, "a.csv") == list(frame["late"])


def test_numbered_columns_keep_their_numbers_when_the_target_is_left_out(cli):
    Path("a.csv").write_text("a;1,5;9\nb;2,5;9\n")
    assert "column2 number 0 1.5 to 2.5" in words(
        cli("fit a.csv --no-header --target column1 --decimal , --output m").out
    )
    Path("b.csv").write_text("2,5;0\n1,5;9\n")
    assert predictions(cli, "b.csv") == ["b", "a"]
    assert cli("evaluate m a.csv").out.startswith("accuracy 1.0000 on 2 rows")


def test_columns_aligned_with_spaces(cli, clean):
    frame = shipments()
    frame["town"] = '"' + frame["town"].str.replace('"', '""') + '"'
    Path("a.txt").write_text(frame.to_string(index=False).replace(" 007", "\t007") + "  \n\n", "utf-8")
    assert "Give --sep space" in cli("fit a.txt --target late", status=1).err
    assert "Give --sep space" in cli("fit a.txt --target column6 --no-header", status=1).err
    cli("fit a.txt --target late --sep space --output m")
    assert tree() == clean
    assert predictions(cli, "a.txt") == list(frame["late"])


def test_a_folder_of_parquet_files_with_partitions(cli, clean):
    frame = shipments().assign(id=range(60))
    frame.loc[0, "town"] = None
    Path("up=1").mkdir()
    frame.to_parquet("up=1/all", partition_cols=["zip", "town", "kg"], index=False)
    Path("up=1/all/_SUCCESS").touch()
    out = words(cli("fit up=1/all --target late --drop id --output m").out)
    assert (
        """zip category 0 '007', '012', '345' town category 1 'Köln', 'New York', 'the "Hub"' kg number 0"""
        in out
    )
    model = jaxtree.load("m")
    expected = jaxtree.DecisionTreeClassifier().fit(frame[model.feature_names_in_], frame["late"])
    assert_array_equal(model.predict_proba(frame), expected.predict_proba(frame))
    cli("predict m up=1/all --keep id --keep zip --keep sent --output p.parquet")
    written = pd.read_parquet("p.parquet").sort_values("id")
    assert list(written["prediction"]) == list(model.predict(frame))
    assert written[["zip", "sent"]].to_numpy().tolist() == frame[["zip", "sent"]].to_numpy().tolist()


def test_the_files_of_a_folder_must_agree(cli):
    Path("all").mkdir()
    assert "no .parquet files" in cli("fit all --target y", status=1).err
    pd.DataFrame({"x": [1], "y": ["a"]}).to_parquet("all/0.parquet")
    pd.DataFrame({"y": ["b"], "x": [2.5]}).to_parquet("all/1.parquet")
    assert "x number 0 1 to 2.5" in words(cli("fit all --target y").out)
    for last, message in [
        ({"y": ["b"]}, "'x', and all/2.parquet does not"),
        ({"x": ["?"], "y": ["b"]}, "Field x"),
    ]:
        pd.DataFrame(last).to_parquet("all/2.parquet")
        assert message in cli("fit all --target y", status=1).err


ARFF = r"""% A comment, with a quote: '
@RELATION	'a table'
@attribute 'the code'{ '1' , 2, 'a, 50\%'}  % the last has a comma
@ATTRIBUTE	n	INTEGER [0,9]
@attribute at date "dd.MM.yyyy 'at' HH:mm"
@attribute day date
@attribute note string
@attribute class {0,1}

@data
1, 1.5, '01.02.2024 at 10:00', 2024-01-01T00:00:00, NA, 0
% between rows
'a, 50\%', ?, ?, ?, '?', 1 % after a row
{1 4, 2 '02.02.2024 at 10:00', 3 ?, 4 ?, 5 1}
"""


def test_arff_has_its_declared_types(cli):
    Path("a.arff").write_text(ARFF)
    assert words(cli("fit a.arff --output m").out).startswith(
        "column read as missing values the code category 0 '1', 'a, 50%' n number 1 1.5 to 4 "
        "at date 1 2024-02-01 10:00:00 to 2024-02-02 10:00:00 day date 2 2024-01-01 to 2024-01-01 "
        "note category 1 '?', 'NA' Task: classification of 'class' into 2 classes ('0', '1')"
    )
    assert predictions(cli, "a.arff") == [0, 1, 1]
    assert "regression of 'n'" in cli("fit a.arff --target n").out
    Path("a.csv").write_text("x,y\n1,2\n")
    assert "--target" in cli("fit a.csv", status=2).err


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("NA, 0", "NA, 7", "Line 11 of a.arff.*'7' where 'class' needs a declared value"),
        ("1.5", "many", "Line 11 of a.arff.*'many' where 'n' needs a number"),
        ("NA, 0", "0", "Line 11 of a.arff.*one value for each"),
        ("note string", "note relational", "Line 7 of a.arff.*declares a type"),
        ("01.02.2024", "31.02.2024", "Line 11 of a.arff.*31.02.*where 'at' needs a date"),
        ("@data", "", "is not ARFF"),
        ("NA, 0", "NA, 0, {2}", "Line 11 of a.arff.*a weight in braces"),
        ("5 1}", "6 1}", "Line 14 of a.arff.*one value for each"),
    ],
)
def test_a_fault_in_arff_is_named(cli, right, wrong, message):
    Path("a.arff").write_text(ARFF.replace(right, wrong))
    assert re.search(message, cli("fit a.arff", status=1).err)


LOOSE_ARFF = r"""@relation t
@attribute a {a b c}
@attribute 'b c'{VALUES,New York,'it\'s'}
@attribute d date "ss.SS"
@attribute born date d/M/yy
@attribute s string
@attribute y{p,q}
@data
a,New,10.50,1/2/60,x,p,
b	York	11.25	31/12/05	'?'	q
c,,'it\'s', 01.10 ,?,"a\tb",p % a comment
{1 v39, 3 2/3/99, 4 hello}
""".replace("VALUES", ",".join(f"v{n}" for n in range(40)))


def test_arff_is_read_as_weka_reads_it(cli):
    Path("a.arff").write_text(LOOSE_ARFF)
    X, y = jaxtree.read_table("a.arff")
    assert list(X["b c"]) == ["New", "York", "it's", "v39"] and list(X["s"]) == ["x", "?", "a\tb", "hello"]
    assert list(X["d"].dt.second) == [10, 11, 1, 0] and list(X["born"].dt.year.dropna()) == [1960, 2005, 1999]
    if not weka.JAR.exists():
        pytest.skip("weka is not installed")
    plain = ["java", "-cp", weka.JAR, "weka.filters.unsupervised.instance.SparseToNonSparse"]
    subprocess.run([*plain, "-i", "a.arff", "-o", "b.arff"], check=True)
    X_weka, y_weka = jaxtree.read_table("b.arff")
    pd.testing.assert_frame_equal(X, X_weka)
    assert list(y) == list(y_weka) == list("pqpp")


WEKA_TABLES = [*weka.COUNTS, "iris.2D", "segment-test", "unbalanced", "weather.nominal", "ReutersCorn-test"]


@pytest.mark.parametrize("name", [*WEKA_TABLES, "supermarket"])
@pytest.mark.filterwarnings("ignore:In X")
def test_wekas_tables_give_the_librarys_tree(cli, monkeypatch, name):
    path = weka.EXAMPLES / f"{name}.arff"
    if not path.exists():
        pytest.skip("weka is not installed")
    loaded = other_arff.loads(re.sub(r"\} *%.*", "}", path.read_text()))
    frame = pd.DataFrame(loaded["data"], columns=[column for column, _ in loaded["attributes"]])
    monkeypatch.setattr("jaxtree._report.scoring.MIN_SAMPLES_TO_HOLD_OUT", np.inf)  # saves the second fit
    cli(f"fit {path} --algorithm j48 --output m")
    assert tree() == jaxtree.export_text(jaxtree.J48Classifier().fit(frame.iloc[:, :-1], frame.iloc[:, -1]))


@pytest.mark.parametrize("name", ["a[1].parquet", "*.parquet", "it's.PARQUET", "y=7/no suffix"])
def test_a_parquet_file_is_one_file_whatever_its_name(read, tmp_path, name):
    pd.DataFrame({"decoy": [1]}).to_parquet(tmp_path / "a1.parquet")
    assert read(pd.DataFrame(EXPECTED).to_parquet(), name) == EXPECTED


def test_a_damaged_parquet_file_is_refused(read):
    with pytest.raises(UserError, match="not a whole Parquet file"):
        read(b"PAR1 and no more")
