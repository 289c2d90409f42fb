import datetime

import polars as pl
import pytest

from margem import InputError, dates, tables

MORNING = datetime.datetime(2024, 3, 13, 8, 5, tzinfo=datetime.UTC).timestamp()


def seconds(*cells, **options):
    return (dates.parse(pl.Series(cells), **options).elapsed / dates.SECOND - MORNING).tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-13 08:05",
        "2024-03-13T08:05:00.000Z",
        "2024-03-13T09:05:00+01:00",
        "2024-03-13 04:35:00 -0330",
        "2024/03/13 08:05:00+00",
        "2024-03-13 08:05:00 UTC",
        "20240313T080500Z",
        "20240313T0905+01",
        "13.03.2024 08:05:00,0",
        "13/03/24 8:05",
        "3/13/2024 8:05 AM",
        "13 March 2024 08:05",
        "Mar 13, 2024 8:05:00 AM",
    ],
)
def test_every_spelling_gives_the_same_moment(cell):
    assert dates.is_date(cell)
    assert seconds(cell) == [0]


@pytest.mark.parametrize(
    "cell", [None, "7", "1.5", "1,5", "20240313", "08:05", "a-1", "2024-13-45"]
)
def test_other_cells_are_no_dates(cell):
    assert not dates.is_date(cell)


def test_iso_times_may_differ_in_fractions_seconds_and_offsets():
    day = "2024-03-13T"
    assert seconds(day + "08:05", day + "08:05:01,5", day + "08:05:02.25") == [0, 1.5, 2.25]
    found = dates.parse(pl.Series([None, day + "08:05Z", day + "05:05:00-03"]))
    assert found.missing.tolist() == [True, False, False]
    assert found.elapsed[1] == found.elapsed[2] == found.local[2] + 3 * 3600 * dates.SECOND


def test_a_format_or_day_first_settles_an_ambiguous_date():
    cells = "01/02/2024", "01/03/2024"
    with pytest.raises(dates.AmbiguousDateError, match="day or the month first"):
        seconds(*cells)
    for options, days in [({"day_first": True}, 29), ({"day_first": False}, 1)]:
        first, second = seconds(*cells, **options)
        assert second - first == days * 86400
    assert seconds("13|03|2024 10h05 +0200", format="%d|%m|%Y %Hh%M %z") == [0]


@pytest.mark.parametrize(
    ("second", "message"),
    [("soon", "line 3: 'soon' is not a date"), ("2024-03-13 09:00Z", "line 3: .*only one gives")],
)
def test_a_bad_cell_is_named_by_its_line(tmp_path, second, message):
    (path := tmp_path / "times.csv").write_text(f"time,x\n2024-03-13 08:00,1\n{second},2\n")
    with pytest.raises(InputError, match=message):
        dates.read(tables.read_table(path), "time")
