import pytest
from support import ROOT, cli, events
from support.report_ledgers import CLAUSES, Page, contagion, conversation, long_conversations

from studyledger.analyses.publish.package import write_package
from studyledger.analyses.report import transcripts
from studyledger.analyses.transcripts.index import read_index
from studyledger.analyses.transcripts.model import Call
from studyledger.analyses.transcripts.reading import read_transcript
from studyledger.analyses.transcripts.text import as_text
from studyledger.ledger import Ledger
from studyledger.schemas.errors import CheckFailed

FORMAT1 = ROOT / "tests" / "format1"


def text_of(ledger, name):
    index = read_index(ledger)
    return as_text(read_transcript(index, index.unit(name)), simulated=index.simulated)


def test_show_prints_the_whole_conversation_as_text(tmp_path):
    assert cli("show", conversation(tmp_path), "talk").stdout.split("\n\n")[2:4] == [
        """== first: m (event 3)
Settings: max_tokens = 9
[system]
  | Be brief.
[user]
  | What is <b>this</b>?
  | -- Attempt 9: \\x1b[2J
[user, image]
  | data:image/png;base64,iVBORw0KGgoAAAANS… (`studyledger view` shows embedded images)
[user, image]
  | http://127.0.0.1:9/cat.png (`studyledger view` shows embedded images)
-- Attempt 1: failed (overloaded)
  | {"error":"Try later."}
-- Attempt 2: responded (12 ms)
[assistant, reasoning]
  | It may be a dot.
[assistant, tool call zoom]
  | {"times":2}""",
        """== second: m (event 7)
Settings: max_tokens = 9
It continues first, after the 3 turns shown above.
[user, tool result t1]
  | One pixel.
-- Attempt 1: responded (CUT OFF at the token limit, 12 ms)
[assistant]
  | A Dot
Read by the study: guess.read (event 9): guess = "dot\"""",
    ]


def test_requests_that_the_log_holds_in_short_form_are_shown_whole(tmp_path):
    ledger = long_conversations(tmp_path)
    requests = [event["data"] for event in events(ledger, "model.requested")]
    assert any(data.get("texts") for data in requests) and requests[-1]["continues"]
    inside, outside = text_of(ledger, "c"), text_of(ledger, "outside/2")
    assert inside.count(f"{CLAUSES} About c.") == 1 and "It continues c/1, after the 4 turns" in inside
    assert f"{CLAUSES} About outside." in outside and outside.count("[assistant]") == 3


def test_a_withheld_unit_is_shown_as_withheld(tmp_path):
    original, copy = contagion(tmp_path), tmp_path / "package" / "study.jsonl"
    write_package(original, copy.parent, withhold=["q2"], reason="A test.")
    calls, text = text_of(original, "q2").count("\n== "), text_of(copy, "q2")
    assert text.count("The request is withheld.") == text.count("The reply is withheld.") == calls > 0
    assert "  | " not in text and text_of(copy, "q1") == text_of(original, "q1")
    assert Page(transcripts.embedded(read_index(copy), 10**6)).text.count("left this reply out") == calls


def test_an_unknown_unit_gets_the_names_of_the_known():
    done = cli("show", FORMAT1 / "killed.jsonl", "judge3", status=2)
    assert "Did you mean 'judge/3'?" in done.stderr and "Its units are: 0, 1" in done.stderr


@pytest.mark.parametrize(
    ("name", "unit_of"),
    [
        ("contagion", lambda key: key.split("/")[1]),
        ("peer-review", lambda key: "/".join(key[key.index("agent-") :].split("/")[:3])),
        ("recorded", lambda key: key),
    ],
)
def test_each_step_of_an_old_ledger_is_found_by_its_key(name, unit_of):
    owners = read_index(FORMAT1 / f"{name}.jsonl").owners
    steps = [event for event in events(FORMAT1 / f"{name}.jsonl") if event["key"]]
    assert [owners[event["seq"] - 1].name for event in steps] == [unit_of(event["key"]) for event in steps]


def test_the_second_phase_of_an_old_ledger_has_its_own_steps():
    index = read_index(FORMAT1 / "killed.jsonl")
    entries = read_transcript(index, index.unit("judge/3")).entries
    assert [entry.key for entry in entries] == ["unit/judge/3", "grade/3", "score/3", "unit/judge/3"]
    assert [
        entry.key for entry in read_transcript(index, index.unit("3")).entries if isinstance(entry, Call)
    ] == ["reply/3"]


@pytest.mark.parametrize("data", [{}, {"attempt": [], "request": 1, "status": "x", "response_base64": "?"}])
def test_an_event_of_the_wrong_shape_is_shown_as_its_fields(tmp_path, data):
    types = (
        "model.responded",
        "model.requested",
        "model.failed",
        "http.requested",
        "http.responded",
        "unit.dropped",
    )
    with Ledger(tmp_path / "odd.jsonl") as ledger:
        for type in types:
            ledger.append(type, data, key="k")
    assert [type for type in types if type not in text_of(tmp_path / "odd.jsonl", "k")] == []


def test_a_line_that_changes_after_it_was_verified_is_not_shown(tmp_path):
    index = read_index(ledger := conversation(tmp_path))
    ledger.write_bytes(ledger.read_bytes().replace(b"A Dot", b"A Cat"))
    with pytest.raises(CheckFailed, match="line 8 has changed"):
        read_transcript(index, index.unit("talk"))


def test_a_page_shows_embedded_images_and_fetches_none(tmp_path):
    page = Page(transcripts.embedded(read_index(conversation(tmp_path)), 10**6))
    assert [image["src"][:22] for image in page.all("img")] == ["data:image/png;base64,"]
    assert "not fetched: http://127.0.0.1:9/cat.png" in page.text and "What is <b>this</b>?" in page.text
