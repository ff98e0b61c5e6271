"""Delimited text: encodings, separators, headers and ragged rows."""

import pytest

from jaxtree._io import text
from jaxtree._io.messages import UserError
from tests.helpers.reading import EXPECTED, PLAIN

pytest_plugins = ["tests.helpers.reading"]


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
    monkeypatch.setattr(text, "BLOCK", 2)
    monkeypatch.setattr(text, "HEADER_WITHIN", 2)
    assert read(PLAIN.replace("\n", "\n \n,\n")) == EXPECTED


def test_skipped_lines_are_noted(read, notes):
    read("Title\n\n" + PLAIN)
    (note,) = notes
    assert "skipped 2 lines" in note.text and not note.is_warning


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "cp1252"])
def test_another_encoding_needs_its_flag(read, encoding):
    with pytest.raises(UserError, match="--encoding"):
        read(PLAIN.encode(encoding))
    assert read(PLAIN.encode(encoding), encoding=encoding) == EXPECTED


def test_a_wrong_encoding_is_named(read):
    with pytest.raises(UserError, match="marked as UTF-8, but is to be read as cp1252"):
        read("\ufeff" + PLAIN, encoding="cp1252")
    with pytest.raises(UserError, match="It was read as cp1252"):
        read("x,ÿ\n1,2\n", encoding="cp1252")


def test_another_separator_needs_its_flag(read):
    with pytest.raises(UserError, match="--sep"):
        read(PLAIN.replace(",", ":"))
    assert read(PLAIN.replace(",", ":"), sep=":") == EXPECTED


def test_another_separator_is_named(read):
    with pytest.raises(UserError, match=r"seem to be separated by spaces\. Give --sep space"):
        read("x y\n1,5 a\n")
    with pytest.raises(UserError, match=r"separated by spaces\. Give --sep space"):
        read("  x    y\n1.5    a\n")
    with pytest.raises(UserError, match="separated by ','"):
        read(PLAIN, sep=";")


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
