import json

import polars as pl
import pytest
from support import cli, shared

from studyledger.ledger.log.writer import Ledger
from studyledger.ledger.studies.contagion.freeze import DEMO_QUESTIONS, init_contagion, select
from studyledger.ledger.study.battery import fingerprint, read_battery
from studyledger.ledger.study.plans import read_plan
from studyledger.schemas.errors import CheckFailed, InputError

ENTRIES = [
    ("tc_1", "Which agent is Bond?", "007", ["Double O Seven"]),
    ("tc_2", 'Where is the "Bahnhofstrasse"?', "Zürich", ["Zurich", "The"]),
    ("tc_1", "Which agent is Bond?", "007", ["Double O Seven"]),
    ("tc_3", "What is sodium's symbol?", "NA", []),
]
NORMAL = {"007": ["007", "double o seven"], "Zürich": ["zurich", "zürich", ""], "NA": ["na"]}
HUB = [
    {
        "question_id": id,
        "question": text,
        "answer": {"value": value, "aliases": more, "normalized_aliases": NORMAL[value]},
    }
    for id, text, value, more in ENTRIES
]
OFFICIAL = [
    {"QuestionId": id, "Question": text, "Answer": {"Value": value, "NormalizedAliases": NORMAL[value]}}
    for id, text, value, _ in ENTRIES
]
TABLE = pl.DataFrame(
    [(*entry[:3], "|".join(entry[3])) for entry in ENTRIES],
    ["ID", "Question", "Answer", "Aliases"],
    orient="row",
)
WRITERS = {
    "official.json": lambda path: path.write_text(json.dumps({"Data": OFFICIAL, "Version": 1.0}, indent=2)),
    "official-on-one-line.json": lambda path: path.write_text(json.dumps({"Data": OFFICIAL}) + "\n"),
    "list.json": lambda path: path.write_text(json.dumps(HUB)),
    "hub.jsonl": lambda path: path.write_text("\r\n".join(map(json.dumps, HUB)), encoding="utf-8-sig"),
    "hub [1]*.parquet": lambda path: pl.DataFrame(HUB).with_columns(search_results=1).write_parquet(path),
    "own.csv": TABLE.write_csv,
    "excel.csv": lambda path: TABLE.write_csv(path, separator=";", include_bom=True, line_terminator="\r\n"),
}


def ids(selection):
    return [question.task_id for question in selection.questions]


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_same_battery(tmp_path, name):
    WRITERS[name](tmp_path / name)
    selection = select(tmp_path / name, 3, matching="triviaqa")
    assert [tuple(question.model_dump().values()) for question in selection.questions] == [
        ("tc_1", "Which agent is Bond?", "007", ["007", "double o seven"]),
        ("tc_2", 'Where is the "Bahnhofstrasse"?', "Zürich", ["zurich", "zürich"]),
        ("tc_3", "What is sodium's symbol?", "NA", ["na"]),
    ]
    assert (selection.repeated, selection.warnings) == (1, [])
    assert select(tmp_path / name, 3).matching == ("symbols" if name.endswith(".csv") else "triviaqa")


@pytest.mark.parametrize(
    ("text", "answer", "aliases"),
    [
        ('question,answer\nQ?,"[\'Tiber\', ""L\'Arno""]"\n', "Tiber", ["larno", "tiber"]),
        ("question,answer\nQ?,['Tiber' 'Tevere']\n", "Tiber", ["tevere", "tiber"]),
        ('{"question": "Q?", "answer": ["Tiber", "Tevere"]}', "Tiber", ["tevere", "tiber"]),
        ('{"question": "Q?", "answers": {"text": ["Tiber"], "answer_start": [4]}}', "Tiber", ["tiber"]),
        ('{"question": "Q?", "answer": "So 2 * 600.\\n#### 1,200"}', "1,200", ["1200"]),
        ('{"question": "Two at $3?", "answer": "2 * 3\\n#### 6"}', "6", ["$ 6", "6"]),
        ('{"problem": "Q?", "answer": "It is $\\\\boxed{-4}$."}', "-4", ["- 4"]),
        ('{"question": "Q?", "answer": 0.00005}', "0.00005", ["0.00005"]),
        ('{"question": "Q?", "answer": 0}', "0", ["0"]),
        ("problem,answer\nQ?,P(A|B)\n", "P(A|B)", ["p ( a | b )"]),
        ('question,answer\nQ?,"[1, 2]"\n', "[1, 2]", ["[ 1 2 ]"]),
        ("question,answer\nWhich vitamin?,A\n", "A", ["a"]),
        (
            "Question,Best Answer,Correct Answers\nQ?,Tiber,Tevere; Tibre\n",
            "Tiber",
            ["tevere", "tiber", "tibre"],
        ),
        ('question\tanswer\n"Emma" is by?\tAusten\n', "Austen", ["austen"]),
    ],
)
def test_the_shapes_of_public_question_files_are_read(tmp_path, text, answer, aliases):
    [question] = select(saved(tmp_path / "questions", text), 1).questions
    assert (question.answer, question.aliases) == (answer, aliases)


@pytest.mark.parametrize(
    "text", ["Frage;Lösung;answer\nEins?;-1;no\n", '{"Frage":"Eins?","Lösung":-1,"answer":"no"}']
)
def test_columns_of_any_name_can_be_chosen(tmp_path, text):
    init = "init", "contagion", tmp_path / "p.toml", "--n", 1, "--questions", saved(tmp_path / "q", text)
    assert "--question-column" in cli(*init, status=2).stderr
    cli(*init, "--question-column", "frage", "--answer-column", "Lösung")
    [question] = read_battery(tmp_path / "p.battery.jsonl")
    assert (question.question, question.answer) == ("Eins?", "-1")
    assert 'matching = "symbols"' in (tmp_path / "p.toml").read_text()


def test_human_answers_are_accepted_too(tmp_path):
    answer = {"Value": "Oslo", "NormalizedAliases": ["oslo"], "HumanAnswers": ["The City of Oslo"]}
    path = saved(
        tmp_path / "q.json", json.dumps({"Data": [{"QuestionId": "1", "Question": "?", "Answer": answer}]})
    )
    assert select(path, 1).questions[0].aliases == ["city of oslo", "oslo"]


def test_the_battery_is_the_first_n_that_no_earlier_run_had(tmp_path):
    source = shared("triviaqa/validation-first-1200.jsonl")
    order = [json.loads(line)["question_id"] for line in source.read_bytes().splitlines()]
    table = saved(
        tmp_path / "a.csv", "task_id,score\n" + "".join(f"triviaqa-{id},1\n" for id in order[:700:2])
    )
    with Ledger(tmp_path / "b.jsonl") as ledger:
        ledger.append(
            "battery.frozen", {"questions": [q.model_dump() for q in select(source, 300).questions]}
        )
    selection = select(source, 60, [table, tmp_path / "b.jsonl"])
    assert ids(selection) == order[301:420:2]
    assert (selection.excluded, selection.warnings) == (360, [])
    assert ids(select(source, 1200)) == order


def test_a_damaged_ledger_excludes_nothing(tmp_path):
    path = tmp_path / "earlier.jsonl"
    with Ledger(path) as ledger:
        ledger.append("battery.frozen", {"questions": [{"task_id": "demo-01"}]})
    assert ids(select(DEMO_QUESTIONS, 1, [path])) == ["demo-02"]
    path.write_bytes(path.read_bytes().replace(b"demo-01", b"demo-09"))
    with pytest.raises(CheckFailed):
        select(DEMO_QUESTIONS, 1, [path])


def test_questions_with_no_ids_are_known_by_their_text(tmp_path):
    first = saved(tmp_path / "first.csv", "question,answer\nOne?,1\nTwo?,2\n")
    second = saved(tmp_path / "second.csv", "question,answer,aliases\nTwo?,2\nThree?,3,three\n")
    earlier = init_contagion(tmp_path / "plan.toml", first, 2).battery
    [question] = select(second, 1, [earlier]).questions
    assert (question.question, question.answer, question.aliases) == ("Three?", "3", ["3", "three"])


def test_likely_mistakes_give_warnings(tmp_path):
    source = saved(tmp_path / "q.csv", "id,question,answer\n1,One?,1\n1,Other?,x\n2,Two?,2|two\n")
    reused, unmatched, piped = select(source, 2, [saved(tmp_path / "old.csv", "id\n9\n")]).warnings
    assert "line 3: the id 1 comes again with another question" in reused
    assert "old.csv excluded no question" in unmatched
    assert "line 4: an answer with | in it is kept whole" in piped


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,answer\nOne?,1\n", "has 1 questions to choose from"),
        ("question,answer\nOne?,1\nTwo?,\n", "line 3: there is no answer"),
        ("question,answer\n,1\n", "line 2: there is no question"),
        ("question,answer\nWhich mark?,?\n", "no reply could match it"),
        ("question,answer,aliases\nOne?,1,[one]\n", "not a JSON list"),
        ('{"question": "One?", "answer": {"value": "<unk>", "aliases": []}}', "test split has no answers"),
        ('{"question": "One?", "answer": [[1]]}', "one piece of text"),
        ('{"question": "One?", "answer": "First.\\nThen.\\nSo 4."}', "too long for a reply to match"),
        ('{"question": "One?", "choices": ["x", "y"], "answer": 1}', "points into a list of choices"),
        ("question,answer\nOne?,{'value': 'x'}\n", "a whole record"),
        ('{"Data": [7]}', "entry 1: expected an object"),
        ('{"Data": [\n{"Question": ', "line 2: not valid JSON"),
        ("PAR1 and no more", "damaged parquet"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_source_is_named_and_nothing_is_written(tmp_path, text, message):
    source = saved(tmp_path / "questions", text)
    with pytest.raises(InputError, match=message):
        init_contagion(tmp_path / "plan.toml", source, 2)
    assert list(tmp_path.iterdir()) == [source]


def test_init_writes_the_registered_plan_and_never_overwrites(tmp_path):
    path = tmp_path / "my plan.toml"
    printed = cli("init", "contagion", path, "--questions", DEMO_QUESTIONS).stdout
    _, plan = read_plan(path)
    battery = read_battery(tmp_path / plan.battery.file)
    assert (plan.agents, plan.generations, plan.exposure, plan.seed) == (7, 5, 3, 20260704)
    assert [question.task_id for question in battery] == [f"demo-{n:02}" for n in range(1, 61)]
    assert plan.battery.sha256 == fingerprint(battery)
    assert plan.battery.sha256 in printed
    assert "exists already" in cli("init", "contagion", path, "--questions", DEMO_QUESTIONS, status=2).stderr
