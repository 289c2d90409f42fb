import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margem import InputError, files, limits, tables


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(text, **keywords):
        path.write_bytes(text.encode())
        return tables.read_table(path, **keywords)

    return read


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("name,x,y\nab,1.5,2\nc d,-3,40", [2, 3]),
        ("\ufeffname,x,y\r\nab,1.5,2\r\nc d,-3,40\r\n", [2, 3]),
        ("name,x,y\rab,1.5,2\rc d,-3,40\r", [2, 3]),
        ("sep=;\nName;X;Y\nab;1,5;2\nc d;-3;40\n", [3, 4]),
        ("name\tx\ty\nab\t1.5\t2\nc d\t−3\t40\n", [2, 3]),
        ("name | x | y\nab | 1.5 | 2\nc d | -3 | 40\n", [2, 3]),
        ('  name    x   y\n  ab    1.5   2 \n  "c d"  -3  40\n', [2, 3]),
        ('"name", "x", "y"\n"ab", "1.5", "2" \n"c d" , "-3", "40"\n', [2, 3]),
        ("Survey,,\n,,\nname,x,y\nab,1.5,2\n,,\n\nc d,-3,40\n,,\n", [4, 7]),
        ("Survey\nExported on,2024-01-02\n\nname,x,y\nab,1.5,2\nc d,-3,40\n", [5, 6]),
        ("# a, b, c, d\nname,x,y\nab,1.5,2\n# more, rows\nc d,-3,40\n#\n", [3, 5]),
        ("# name,x,y\nab,1.5,2\nc d,-3,40\n", [2, 3]),
        ("name,x,y\nab,1.5,2,\nc d,-3,40,\n", [2, 3]),
        (",name,x,y,,\n,ab,1.5,2,,\n,c d,-3,40,,\n", [2, 3]),
        ("# note\n" * 500 + "name,x,y\nab,1.5,2\nc d,-3,40\n", [502, 503]),
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, text, lines):
    table = read(text)
    assert len(table.names) == 3
    assert table.text(table.need("name")).to_list() == ["ab", "c d"]
    assert table.numbers(table.need("x")).tolist() == [1.5, -3]
    assert table.numbers(table.need("y")).tolist() == [2, 40]
    assert table.lines.tolist() == lines


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,2,\n3,4,5\n6,7,8\n", [("1", "2", None), ("3", "4", "5"), ("6", "7", "8")]),
        ("A log of contacts, by day\n1 2 3\n4 5 6\n", [("1", "2", "3"), ("4", "5", "6")]),
        ("a,b\nx;y,1\nz;w,2\n", [("x;y", "1"), ("z;w", "2")]),
        ("a,b,c\nx,y\nz,w\n", [("x", "y", None), ("z", "w", None)]),
        ("colour,name\n#00ff00,grass\n", [("#00ff00", "grass")]),
        ('a,b\n5" pipe,1\nrod,2\n6" pipe,3\n', [('5" pipe', "1"), ("rod", "2"), ('6" pipe', "3")]),
        ('a,b\n"x\n# y",1\n', [("x\n# y", "1")]),
        ("0,1,2\n0.5,1,1\n", [("0.5", "1", "1")]),
        ("name\nab\ncd\n", [("ab",), ("cd",)]),
        ("a,b\n" + "1,2\n" * 300 + "3,4,,,\n", [("1", "2")] * 300 + [("3", "4")]),
    ],
)
def test_no_row_of_data_is_lost_or_invented(read, text, rows):
    assert read(text).frame.rows() == rows


@pytest.mark.parametrize(
    "cells",
    [
        ("1,234.5", "2,000", "3"),
        ("1.234,5", "2.000", "3"),
        ("1 234,5", "2\u00a0000", "3"),
        ("1'234.5", "2'000", "3"),
        ("1,2345E+03", "2000", "+3"),
    ],
)
def test_grouped_numbers(read, cells):
    table = read("x\ty\n" + "".join(f"{cell}\t1\n" for cell in cells))
    assert table.numbers("x").tolist() == [1234.5, 2000, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("x,y\n\n", "no rows of data"),
        ("x,X\n1,2\n", "two columns named"),
        ("x,y\n1,2\n1,2,3\n1,2\n", "line 3: the row has more cells"),
        ("x,y\n" + "1,2\n" * 300 + "1,2,,3\n", "line 302: the row has more cells"),
        ('x,y\n1,2\n"3,4\n5,6\n', "line 3: a quote mark"),
        ('x,y\n1,"a\nb"\nthree,4\n', "line 4: x is 'three'"),
        ("x,y\n1,2\n,4\n", "line 3: x is empty"),
        ("x,y\n1,2\ninf,4\n", "line 3: x is 'inf'"),
        ('x,y\n"1,234",2\n5,6\n', "line 2: the comma in x '1,234' may mark"),
        ("x;y\n1,5;2\n2.5;6\n", "line 2: the comma"),
        ("a,b\n1,2\n", "no column named x; its columns are a, b"),
        ("1,2\n3,4\n", "add a header row"),
    ],
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        (table := read(text)).numbers(table.need("x"))


def test_points_part_thousands_where_commas_mark_decimals(read):
    assert read("x;y\n1.234;0,5\n7;2\n").numbers("x").tolist() == [1234, 7]
    assert read("x;y\n1.234;0.5\n7;2\n").numbers("x").tolist() == [1.234, 7]


def test_missing_values(read):
    table = read("x,y\n1,a\nNA,2\n,b\n#N/A,\n")
    np.testing.assert_array_equal(table.numbers("x", missing=True), [1, np.nan, np.nan, np.nan])
    assert (table.numeric_share("x"), table.numeric_share("y")) == (1, 1 / 3)


def test_the_caller_may_say_whether_there_is_a_header(read):
    assert len(read("a,b\nc,d\n", header=False)) == 2
    assert read("2020,2021\n1,2\n", header=True).names == ["2020", "2021"]


def test_long_cells_and_wide_rows(read):
    assert len(read(f'a,b\n"{"1 2," * 100_000}",1\n').text("a")[0]) == 400_000
    assert read(("1.25," * 2000 + "1\n") * 40).frame.shape == (40, 2001)


def test_too_many_cells_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_VALUES", 5)
    with pytest.raises(InputError, match="too many cells"):
        read("a,b\n1,2\n3,4\n5,6\n")


def test_formulas_stay_text_and_read_back(tmp_path):
    cells = ["=1+1", "-5", "@x", "+a"]
    tables.write_table(path := tmp_path / "t.csv", {"=a": cells, "b": range(4)})
    assert path.read_text() == "'=a,b\n'=1+1,0\n-5,1\n'@x,2\n'+a,3\n"
    assert tables.read_table(path).text("=a").to_list() == cells


def test_blocks_make_one_table_or_none(tmp_path):
    def failing():
        yield {"a": [9]}
        raise KeyboardInterrupt

    tables.write_blocks(path := tmp_path / "t.csv.gz", [{"a": []}, {"a": [1]}, {"a": [2, 3]}])
    with pytest.raises(KeyboardInterrupt):
        tables.write_blocks(path, failing())
    assert gzip.decompress(path.read_bytes()) == b"a\n1\n2\n3\n"


CELL = st.text('ab1 ,;|\t"\né', min_size=1, max_size=5).map(lambda text: f"a{text}b")


@settings(max_examples=100)
@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_agrees_with_the_csv_module(read, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("x", "y", "z"), *rows])
    assert read(text.getvalue()).frame.rows() == rows


@settings(max_examples=300)
@given(st.text("ab10.,;| \t\"'#%\n\n\r-é", max_size=40), st.sampled_from([None, True, False]))
def test_any_text_is_read_or_refused(read, text, header):
    try:
        table = read(text, header=header)
        assert len(table.lines) == len(table) > 0
        for name in table.names:
            assert 0 <= table.numeric_share(name) <= 1
            assert len(table.numbers(name, missing=True)) == len(table)
    except InputError as error:
        assert "t.csv" in str(error)  # noqa: PT017


def test_one_wide_row_is_blamed_in_a_table_without_a_header(read):
    with pytest.raises(InputError, match="line 13: the row has more cells"):
        read("1,2\n" * 12 + "1,5,2\n" + "3,4\n" * 5)


def test_a_row_is_never_lost_as_a_comment(tmp_path):
    path, names = tmp_path / "t.csv", ["a", "# 1", "% 2", "#"]
    tables.write_table(path, {"route": names, "edge": [1, 2, 3, 4]})
    assert tables.read_table(path).text("route").to_list() == names
    path.write_text("route,edge\na,1\n# so far, so good\n## b,2\n")
    assert len(tables.read_table(path)) == 1
    path.write_text("route,edge\na,1\n# 1,2\n")
    with pytest.raises(InputError, match="line 3: this could be a comment or a row"):
        tables.read_table(path)


def test_a_non_breaking_space_is_a_space(tmp_path):
    files.write_text(path := tmp_path / "t.csv", "id,n\nMain St,1\n\xa0Main\xa0St\u202f,2\n")
    assert tables.read_table(path).text("id").to_list() == ["Main St"] * 2
