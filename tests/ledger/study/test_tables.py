from datetime import date, datetime
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from studyledger.ledger.study import tables, workbooks
from studyledger.ledger.study.tables import read_items
from studyledger.schemas.errors import InputError

CLEAN = 'Name,Prompt\n007,"  Zürich, or so; $x "\n1e5,NA\n'
ITEMS = {"1": {"Name": "007", "Prompt": "  Zürich, or so; $x "}, "2": {"Name": "1e5", "Prompt": "NA"}}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="it's [a] fïle*.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            if merge:
                sheet.merge_cells(merge)
        book.save(tmp_path / "items.xlsx")
        return tmp_path / "items.xlsx"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        'sep=;\nName;Prompt\n007;"  Zürich, or so; $x "\n1e5;NA',
        "Name\tPrompt\n007\t  Zürich, or so; $x \n1e5\tNA\n",
        "Our items\nSecond draft\n\n" + CLEAN,
        "Our items,\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "# made by hand, in May\n" + CLEAN,
        "\n" + CLEAN.replace("\n007", "\n\n,\n007") + ",\n",
        CLEAN.replace("\n1e5", "\nName,Prompt\n1e5"),
        ',Name,Prompt\n0,007,"  Zürich, or so; $x "\n1,1e5,NA\n',
        'Name, Prompt\n007, "  Zürich, or so; $x "\n1e5, NA\n',
        '{"Name":"007","Prompt":"  Zürich, or so; $x "}\n\n{"Prompt":"NA","Name":"1e5"}\n',
        '[{"Name":"007","Prompt":"  Zürich, or so; $x "},\n{"Name":"1e5","Prompt":"NA"}]',
    ],
)
def test_files_as_people_save_them_give_the_same_items(saved, text):
    assert read_items(saved(text)) == ITEMS


def test_an_id_column_names_the_rows_in_the_files_order(saved):
    items = read_items(saved("A title\ntext,ID\nx, b \ny,a\n"))
    assert list(items.items()) == [("b", {"text": "x", "ID": "b"}), ("a", {"text": "y", "ID": "a"})]


@pytest.mark.parametrize(
    "text",
    [
        'prompt\n"a, b"\nc; d\nprompt\n',
        ',prompt\n0,"a, b"\n1,c; d\n2,prompt\n',
        'prompt\n\n"a, b"\n\nc; d\nprompt',
    ],
)
def test_a_single_column_keeps_every_row(saved, text):
    assert [row["prompt"] for row in read_items(saved(text)).values()] == ["a, b", "c; d", "prompt"]


def test_a_quote_in_an_unquoted_tab_separated_file_is_text(saved):
    assert read_items(saved('a\tb\n"Emma" is by?\t5" tall\n')) == {
        "1": {"a": '"Emma" is by?', "b": '5" tall'}
    }


def test_json_keeps_its_types_and_every_row_has_every_column(saved):
    assert read_items(saved('{"id": 3.0, "a": [1, {"b": true}]}\n{"id": 4, "c": 0.5}')) == {
        "3": {"id": "3", "a": [1, {"b": True}], "c": None},
        "4": {"id": "4", "a": None, "c": 0.5},
    }


def test_a_sheet_is_read_as_it_is_shown(workbook):
    rows = [
        ["Our items"],
        ["n", "share", "day", "moment", "text", "group"],
        [3.0, 0.1 + 0.2, date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), " 007", "first"],
        [],
        [0, True],
    ]
    first, second = read_items(workbook(Items=rows)).values()
    assert repr(list(first.values())) == "[3, 0.3, '2024-02-01', '2024-02-01 09:30:00', ' 007', 'first']"
    assert list(second.values()) == [0, True, "", "", "", ""]


def test_a_cell_merged_over_rows_belongs_to_each(workbook):
    path = workbook("A2:A3", Items=[["group", "text"], ["g", "x"], [None, "y"]])
    assert [row["group"] for row in read_items(path).values()] == ["g", "g"]


def test_one_of_several_sheets_must_be_named(workbook, saved):
    path = workbook(Notes=[["a"], ["x"]], Items=[["b"], ["y"]])
    assert read_items(path, "Items") == {"1": {"b": "y"}}
    with pytest.raises(InputError, match="several sheets: 'Notes', 'Items'"):
        read_items(path)
    with pytest.raises(InputError, match="no sheet 'items'"):
        read_items(path, "items")
    with pytest.raises(InputError, match="not a workbook"):
        read_items(saved(CLEAN), "Items")


def test_an_error_in_a_cell_is_refused(workbook):
    with pytest.raises(InputError, match="line 2: a cell shows the error #DIV/0!"):
        read_items(workbook(Items=[["a"], ["#DIV/0!"]]))


def test_parquet_values_become_json(tmp_path):
    columns = {
        "Id": [7],
        "day": [date(2024, 2, 1)],
        "x": [float("nan")],
        "price": [Decimal("2.50")],
        "^a$": [["b"]],
    }
    pl.DataFrame(columns).with_columns(y=pl.lit(0.1, pl.Float32)).write_parquet(
        path := tmp_path / "a.parquet"
    )
    assert read_items(path) == {
        "7": {"Id": "7", "day": "2024-02-01", "x": None, "price": "2.50", "^a$": ["b"], "y": 0.1}
    }
    pl.DataFrame({"image": [b"\x89PNG"]}).write_parquet(path)
    with pytest.raises(InputError, match=r"row 1: item\.image is of type bytes"):
        read_items(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "has no items"),
        ("id,a\n1,x\n1,y\n", "line 3: the id '1' is used twice"),
        ("id,a\n1,x\n ,y\n", "line 3: the id is empty"),
        ('{"id": [1]}', "an id must be text or a number"),
        ("a,b,c\nx,y,1\nx,z,2\nTotal,,3\n", "line 4: the last row looks like a total"),
        ("a,A\n1,2\n", "two columns are named 'a'"),
        ("a,b\nx,Paris, France\ny,Rome, Italy\n", "line 2: 3 cells, but the header has 2"),
        ("prompt\nHello, you\nWell, then\n", "line 2: 2 cells, but the header has 1"),
        ("prompt,\nx,a note\ny,\nz,\n", "line 2: column 2 has a value, but no name"),
        ('a,b\n1,"x\n2,y\n', "line 2: a quote is not closed"),
        ('{"a": 1}\n[2]\n', "line 2: expected an object"),
        (CLEAN.encode("cp1252"), "line 2: the file is not UTF-8"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (b"PAR1 and no more", "damaged parquet"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_items(saved(content))


def test_a_table_past_a_limit_is_refused(saved, workbook, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ITEMS", 1)
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="limit of 1 rows"):
        read_items(saved(CLEAN))
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read_items(workbook(Items=[["a"], ["x"]]))
