"""What withholding leaves out and keeps, and what the audit makes of a copy."""

import shutil
from contextlib import contextmanager

import pytest
from support import ROOT, events
from support.packages import STORIES, run_stories
from support.runs import small_plan, violations

from studyledger.analyses import analyse, audit
from studyledger.analyses.analysis import examine
from studyledger.analyses.publish.leaks import search
from studyledger.analyses.publish.withholding import WithholdingRequest, write_copy
from studyledger.ledger import run_study, verify
from studyledger.ledger.checkpoints import checkpoint
from studyledger.ledger.checkpoints.originals import check_original
from studyledger.ledger.log.format import parse
from studyledger.ledger.log.stubs import closed, stub
from studyledger.schemas.errors import CheckFailed, InputError

AFTER = "# AFTER THE REPLY"


def withheld(ledger, *units, study=None, **wish):
    """The copy, once it has been searched and the original has confirmed it."""
    copy = ledger.parent / "package/copy.jsonl"
    copy.parent.mkdir(exist_ok=True)
    with examine(ledger, study=study, trust_code=study is None) as original:
        passages = write_copy(ledger, original, WithholdingRequest(units, **wish), copy).passages
    search(copy.parent, copy.name, {}, passages)
    assert check_original(copy, ledger) == 0
    return copy


def closing(copy):
    return events(copy)[-1]["data"]


def replies(ledger, unit):
    return [e["data"]["text"] for e in events(ledger, "model.responded") if e["data"]["_unit"] == unit]


def numbers(result):
    return result.model_dump(exclude={"head", "disclosure"})


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    return run_stories(tmp_path_factory.mktemp("stories"))


def test_a_unit_goes_with_its_row_and_with_the_later_unit_that_quotes_it(stories):
    before = stories.read_bytes()
    copy = withheld(stories, "p1", reason="A name.")
    text = copy.read_text("utf-8")
    assert closing(copy)["units"] == ["p1", "judging-0"] and stories.read_bytes() == before
    assert "Quarrington" not in text and '"7340"' not in text and replies(stories, "p1")[0] not in text
    assert STORIES["p2"] in text and replies(stories, "p2")[0] in text
    assert not any("_salt" in e["data"] for e in events(copy) if "_withheld" in e["data"])
    found = audit(copy, trust_code=True)
    [deviation] = [each for each in found.deviations if each.kind == "withheld"]
    assert (found.ok, found.status, deviation.allowed) == (True, 4, True)
    assert "p1, judging-0" in deviation.text and "A name." in deviation.text and "WITHHELD" in found.summary
    assert numbers(analyse(copy, trust_code=True)) == numbers(analyse(stories, trust_code=True))


def test_withholding_all_text_keeps_the_numbers_and_the_conditions(stories):
    copy = withheld(stories, all_text=True)
    text = copy.read_text("utf-8")
    assert not any(story[:20] in text or replies(stories, id)[0] in text for id, story in STORIES.items())
    assert numbers(analyse(copy, trust_code=True)) == numbers(analyse(stories, trust_code=True))
    assert audit(copy, trust_code=True).status == 4


def test_text_that_a_later_unit_got_in_another_form_is_withheld_there_too(tmp_path):
    ledger = run_stories(tmp_path, lambda code: code.replace('}", text)', '}", text[::-1])'))
    copy = withheld(ledger, "p2")
    assert closing(copy)["units"] == ["p2", "judging-1"]
    assert replies(ledger, "p2")[0][::-1] not in copy.read_text("utf-8")


def test_an_analysis_that_needs_the_text_gives_no_number_on_the_copy(tmp_path):
    copy = withheld(
        run_stories(tmp_path, lambda code: code.replace("sum(words)", "sum(length(said))")), all_text=True
    )
    with pytest.raises(InputError, match="Analyse the original"):
        analyse(copy, trust_code=True)


def test_a_long_document_that_units_share_stays_only_where_another_unit_sent_it(tmp_path):
    def words(name):
        return " ".join(f"{name}{number}" for number in range(800))

    preamble = words("common")
    stories = {"p1": f"{preamble} {words('private')}", "p2": f"{preamble} {words('private')}", "p3": preamble}
    copy = withheld(run_stories(tmp_path, stories=stories | {"p4": "Short.", "p5": "Brief."}), "p1")
    assert {"p1", "p2"} <= set(closing(copy)["units"]) and "p3" not in closing(copy)["units"]
    assert events(copy, "text.stored") and b"private7" not in copy.read_bytes()
    assert audit(copy, trust_code=True).ok and closing(copy)["executable"]


DROP = 'if id == "p3":\n            raise Dropped("off_topic", f"it said {reply.text}")'


@pytest.fixture(scope="module")
def dropped(tmp_path_factory):
    return run_stories(tmp_path_factory.mktemp("dropped"), lambda code: code.replace(AFTER, DROP))


def test_a_drop_stays_and_only_its_quotation_goes(dropped):
    copy = withheld(dropped, "p3")
    [drop] = events(copy, "unit.dropped")
    assert drop["data"]["cause"] == "off_topic" and replies(dropped, "p3")[0] not in copy.read_text("utf-8")
    assert audit(copy, trust_code=True).attrition == audit(dropped, trust_code=True).attrition


@contextmanager
def forging(copy):
    """Edit a copy's lines and closing data, and close it again as a forger would."""
    *lines, last = copy.read_bytes().splitlines()
    about, end = parse(last).data, verify(copy, until=len(lines)).end
    del about["root"], about["stubs"]
    yield lines, about
    copy.write_bytes(b"".join(closed(lines, end, lambda: about)))
    assert verify(copy).ok


@pytest.mark.parametrize(
    ("type", "disguise", "data"),
    [
        ("unit.dropped", "unit.finished", {"unit": "p3", "result": None}),
        ("run.started", "note.added", {}),
        ("study.finished", "study.finished", {}),
    ],
)
def test_no_stub_can_hide_the_conduct_of_a_run_under_a_checkpoint(dropped, tmp_path, type, disguise, data):
    (note := tmp_path / "end.note").write_text(checkpoint(dropped))
    copy = withheld(dropped, "p3")
    assert (
        "a checkpoint of the original covers" in audit(copy, trust_code=True, checkpoints=[note]).disclosure
    )
    with forging(copy) as (lines, _):
        [event] = [event for event in map(parse, lines) if event.type == type]
        lines[event.seq - 1] = stub(event._replace(type=disguise), data)
    assert "withheld" in violations(audit(copy, trust_code=True, checkpoints=[note]))
    with pytest.raises(CheckFailed, match="not true to"):
        check_original(copy, dropped)


def test_a_stub_in_place_of_the_end_is_disclosed_as_a_possible_stop(stories):
    copy = withheld(stories, "p1")
    with forging(copy) as (lines, _):
        lines[-1] = stub(parse(lines[-1])._replace(type="text.stored", key="text/ab"), {"text": ""})
    found = audit(copy, trust_code=True)
    assert "UNFINISHED" in found.summary and "a stub could stand for a stop" in found.disclosure


def test_a_stub_cannot_change_a_number_of_a_unit_that_is_not_disclosed(stories):
    copy = withheld(stories, "p1")
    with forging(copy) as (lines, _):
        [event] = [event for event in map(parse, lines) if event.key == "score/p2"]
        lines[event.seq - 1] = stub(event, event.data | {"words": 99})
    assert violations(audit(copy, trust_code=True)) == {"withheld", "mismatch"}


@pytest.mark.parametrize(("row", "income"), [("p1", "99"), ("p2", "99"), ("p2", None)])
def test_a_stub_cannot_change_an_item_or_blank_that_of_a_unit_that_is_not_disclosed(stories, row, income):
    copy = withheld(stories, "p1")
    with forging(copy) as (lines, _):
        [event] = [event for event in map(parse, lines) if event.key == f"items/{row}"]
        values = event.data["values"] | {"income": income}
        lines[event.seq - 1] = stub(event, event.data | {"values": values})
    assert violations(audit(copy, trust_code=True)) == {"withheld"}


def test_a_stub_cannot_stand_for_code(stories):
    copy = withheld(stories, "p1")
    with forging(copy) as (lines, _):
        [event] = [event for event in map(parse, lines) if event.type == "file.stored"]
        lines[event.seq - 1] = stub(event, {"sha256": event.data["sha256"], "text": "pass"})
    assert violations(audit(copy, study=stories.with_name("stories.py"))) == {"withheld"}
    with pytest.raises(CheckFailed, match="does not hold the file"):
        audit(copy, trust_code=True)


def test_a_copy_is_never_run_or_derived_from(stories, tmp_path):
    copy = withheld(stories, "p1")
    with pytest.raises(InputError, match="withheld copy"):
        run_study(copy, trust_code=True, sandbox=True)
    with pytest.raises(InputError, match="withheld copy"):
        run_study(tmp_path / "new.jsonl", earlier=copy, reason="x", trust_code=True, sandbox=True)


def test_an_unfinished_run_can_be_withheld_from(tmp_path):
    ledger = run_stories(tmp_path)
    lines = ledger.read_bytes().splitlines(keepends=True)
    [cut] = [e["seq"] for e in events(ledger, "model.responded") if e["key"] == "retell/p1"]
    ledger.write_bytes(b"".join(lines[:cut]))
    copy = withheld(ledger, "p1")
    assert audit(copy, trust_code=True).status == 4 and b"Quarrington" not in copy.read_bytes()


FROM_A_FILE = """rows = {id: {"story": line} for id, line in zip(rows, open("lines.txt").read().splitlines())}

    async def retell"""


def test_a_registered_file_that_holds_the_text_is_withheld_only_with_consent(tmp_path):
    (tmp_path / "lines.txt").write_text(
        "Zebulon Hart is ill\nAnn Lee is well\nBo Diddley hums\nCy Young throws\n"
    )
    ledger = run_stories(tmp_path, lambda code: code.replace("async def retell", FROM_A_FILE))
    with pytest.raises(InputError, match=r"lines\.txt .* --allow-unsalted"):
        withheld(ledger, "p1")
    copy = withheld(ledger, "p1", allow_unsalted=True)
    assert b"Zebulon" not in copy.read_bytes() and audit(copy, trust_code=True).status == 4


NAMES = {"p1": "Li Wu", "p2": "Mark", "p3": "Eve Ng", "p4": "Omar"}


@pytest.mark.parametrize("unit", ["p1", "p2", "p3"])
def test_a_registered_file_that_holds_a_short_name_is_withheld(tmp_path, unit):
    (tmp_path / "notes.csv").write_text("participant;note\nLi Wu;left\nMark;came with Eve Ng\n")
    reading = "open('notes.csv').close()\n    rows = "
    ledger = run_stories(tmp_path, lambda code: code.replace("rows = ", reading), stories=NAMES)
    with pytest.raises(InputError, match=r"notes\.csv .* --allow-unsalted"):
        withheld(ledger, unit)
    assert NAMES[unit] not in withheld(ledger, unit, allow_unsalted=True).read_text("utf-8")


def test_a_short_name_in_a_reason_or_in_the_name_of_a_step_is_not_published(tmp_path):
    named = "f\"score/{rows[id]['story']}\""
    ledger = run_stories(tmp_path, lambda code: code.replace('f"score/{id}"', named), stories=NAMES)
    with pytest.raises(InputError, match="the reason for withholding: 'li wu'"):
        withheld(ledger, "p1", reason="Li Wu withdrew.")
    with pytest.raises(InputError, match=r"the name of the step on line \d+: 'li wu'"):
        withheld(ledger, "p1")


def test_the_publisher_is_told_of_a_short_name_that_the_code_spells_out(tmp_path):
    ledger = run_stories(tmp_path, lambda code: f"{code}\n# Omar came late.\n", stories=NAMES)
    with examine(ledger, trust_code=True) as original:
        copy = write_copy(ledger, original, WithholdingRequest(["p4"]), tmp_path / "copy.jsonl")
    assert any("will stay" in remark and "'omar'" in remark for remark in copy.remarks)


def test_an_item_that_the_code_spells_out_cannot_be_withheld(tmp_path):
    ledger = run_stories(tmp_path, lambda code: f"{code}\nEXAMPLE = {STORIES['p2']!r}\n")
    with pytest.raises(InputError, match="can never be withheld"):
        withheld(ledger, "p2")


def test_contagion_keeps_every_number_and_no_hash_of_an_answer(tmp_path):
    ledger = tmp_path / "study.jsonl"
    run_study(ledger, small_plan(tmp_path, 4, seed=1, analysis={"resamples": 200}), sandbox=True)
    for wish in ({"all_text": True}, {}):
        copy = withheld(ledger, "q1", **wish)
        assert closing(copy)["analysable"] and closing(copy)["units"] == ([] if wish else ["q1"])
        assert analyse(copy).primary == analyse(ledger).primary
        [fingerprint] = [event["data"]["sha256"] for event in events(ledger, "battery.frozen")]
        assert not any(text in copy.read_text().lower() for text in ("city number 1", fingerprint))
        assert b"Secret1" not in copy.read_bytes() or not wish
        keys = [e["data"]["claim_key"] for e in events(copy, "answer.recorded") if e["data"]["_unit"] == "q1"]
        assert keys and all(key is None or key.startswith("[withheld") for key in keys)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("contagion", "demo-02"),
        ("peer-review", "agent-2/1/1"),
        ("killed", "3"),
        ("recorded", None),
        ("imported", None),
    ],
)
def test_a_ledger_of_the_first_release_needs_consent(tmp_path, name, unit):
    ledger = tmp_path / "old.jsonl"
    shutil.copy(ROOT / f"tests/format1/{name}.jsonl", ledger)
    wish = {"study": ROOT / "tests/format1/killed.py" if name == "killed" else None, "all_text": not unit}
    units = [unit] if unit else []
    with pytest.raises(InputError, match="--allow-unsalted"):
        withheld(ledger, *units, **wish)
    copy = withheld(ledger, *units, allow_unsalted=True, **wish)
    found = audit(copy, study=wish["study"])
    assert found.status == 4 and "could be confirmed from a hash" in found.disclosure
    assert closing(copy)["executable"] == bool(unit) and closing(copy)["units"] == units + ["judge/3"] * (
        name == "killed"
    )
    assert closing(copy)["analysable"] == (name != "recorded")


def test_an_unknown_unit_is_named(stories):
    with pytest.raises(InputError, match=r"no unit or item 'p11'\. Did you mean 'p1'"):
        withheld(stories, "p11")
