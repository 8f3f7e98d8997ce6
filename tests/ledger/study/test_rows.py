import pytest

from studyledger.ledger.study.rows import MAX_FILE_BYTES, read_json_lines, read_rows
from studyledger.schemas.errors import InputError

COLUMNS = {"task_id": ["id"], "answer": []}
CLEAN = 'task_id,answer\n007,"Zürich, or so"\n1e5,NA\n'
CELLS = [{"task_id": "007", "answer": "Zürich, or so"}, {"task_id": "1e5", "answer": "NA"}]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "it's [a] fïle*.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\nTask ID;ANSWER\n007;Zürich, or so\n1e5;NA\n",
        "ID\tAnswer\n007\tZürich, or so\n1e5\tNA\n",
        '"Our 5" questions, v2\n\n' + CLEAN.replace("\n1e5", "\n,\n\n1e5") + ",\n",
        ' task_id , answer ,,\n007 , "Zürich, or so",,\n1e5,NA\n',
        CLEAN.replace("\n1e5", "\ntask_id,answer\n1e5"),
    ],
)
def test_files_as_people_save_them_give_the_same_cells(saved, text):
    assert [row.cells for row in read_rows(saved(text), COLUMNS)] == CELLS


def test_rows_know_their_first_line(saved):
    rows = read_rows(saved('Title\r\nid,answer,Note\r\n1,"two\r\nlines"\r\n\r\n2,b,c\r\n'), COLUMNS)
    assert rows == [
        (3, {"task_id": "1", "answer": "two\nlines", "note": ""}),
        (6, {"task_id": "2", "answer": "b", "note": "c"}),
    ]


def test_the_preferred_name_wins_over_an_alias(saved):
    [row] = read_rows(saved("id,task_id,answer\n1,q7,x\n"), COLUMNS)
    assert row.cells == {"id": "1", "task_id": "q7", "answer": "x"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2: the file is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: the file is not UTF-8"),
        ("", "has these columns: task_id or id; answer"),
        ("id,reply\n1,x\n", r"has these columns: answer\."),
        ("id,answer,Answer\n1,x,y\n", "two columns are named 'answer'"),
        ("id,answer\n1,x\n2,Paris, France\n", "line 3: 3 cells, but the header has 2"),
        ('id,answer\n1,"x\n2,y\n', "line 2: a quote is not closed"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(saved(content), COLUMNS)


def test_a_file_over_the_limit_is_refused_unread(saved):
    path = saved("")
    with open(path, "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read_rows(path, COLUMNS)


def test_json_lines_split_at_line_ends_only(saved):
    assert read_json_lines(saved('\ufeff{"a": "x\u2028y"}\r\n\r\n[1]')) == [(1, {"a": "x\u2028y"}), (3, [1])]


@pytest.mark.parametrize("line", ['{"a": 1, "a": 2}', '{"a": NaN}', '{"a": 1', '"\\ud800"'])
def test_a_bad_json_line_is_named(saved, line):
    with pytest.raises(InputError, match="line 2"):
        read_json_lines(saved("{}\n" + line))
