"""A study of several files: all that it reads is in the ledger, and nothing else reaches a prompt."""

import json
import os
import shutil

import openpyxl
import pytest
from support import cli, events
from support.own_studies import only_for_real, prompts, write_study
from support.runs import Provider, rewrite, violations

from studyledger.analyses import analyse, audit, write_report
from studyledger.ledger import run_study, unpack
from studyledger.schemas import CheckFailed, InputError, RunStopped

ASK = "await run.ask(f'a/{{n}}', {})"


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "study").mkdir()
    (path / "prompt.txt").write_text("Registered")
    return path


def test_what_the_study_reads_is_stored_and_nothing_else(folder, ledger):
    (folder / "helpers").mkdir()
    (folder / "helpers" / "words.py").write_text("def late(n): return open(f'{n}.txt').read()")
    for name in ["0.txt", "1.txt", "2.txt", "unused.txt", ".env"]:
        (folder / name).write_text(name)
    (folder / "key.txt").write_text(os.environ["ANTHROPIC_API_KEY"])
    (folder / "dot.png").write_bytes(b"\x89PNG\0\xff")
    top = """
    from helpers.words import late
    import numpy
    PROMPT, DOT = (Path(__file__).parent / 'prompt.txt').read_text(), Path('dot.png').read_bytes()
    SETTINGS = [Path(name).read_text() for name in ('.env', 'key.txt') if Path(name).exists()]
    """
    study, said = write_study(folder, ASK.format("PROMPT + late(n)"), top=top, n=3), []
    run_study(ledger, study=study, sandbox=True, say=said.append)
    registered = events(ledger, "study.registered")[0]["data"]
    names = ["small.py", "0.txt", "1.txt", "2.txt", "dot.png", "helpers/words.py", "prompt.txt"]
    assert list(registered["files"]) == names
    assert list(registered["packages"]) == ["numpy", "studyledger"]
    assert all(name in "".join(said) for name in [*names, "key.txt is not registered", ".env is not"])
    assert b"dummy-key" not in ledger.read_bytes()
    out = folder.with_name("out")
    assert unpack(ledger, out) == [*names, "plan.toml"]
    assert all((out / name).read_bytes() == (folder / name).read_bytes() for name in names)
    shutil.rmtree(folder)
    assert audit(ledger, trust_code=True).status == audit(ledger, study=out / "small.py").status == 0
    run_study(ledger, out / "plan.toml", study=out / "small.py", sandbox=True)


def test_a_changed_file_never_reaches_a_prompt(folder, ledger, provide):
    provider, study = provide(Provider()), write_study(folder, ASK.format("open('prompt.txt').read()"))
    run_study(ledger, study=study, register_only=True)
    (folder / "prompt.txt").write_text("Edited")
    with pytest.raises(InputError, match="--amend"):
        run_study(ledger, study=study)
    run_study(ledger, trust_code=True)
    assert set(prompts(provider)) == {"Registered"}
    assert violations(audit(ledger, study=study)) == {"study_file", "mismatch"}
    logged = events(ledger)
    next(e for e in logged if e["data"].get("text") == "Registered")["data"]["text"] = "Edited"
    assert "study_file" in violations(audit(rewrite(ledger, logged)))


@pytest.mark.parametrize("where", ["top", "trial"])
def test_a_file_that_a_native_reader_opens_must_be_declared(folder, ledger, where):
    (folder / "items.csv").write_text("a\n1\n")
    reading = {where: "import duckdb, polars; polars.read_csv('items.csv')"}
    with pytest.raises(InputError, match=r"files=\["):
        run_study(ledger, study=write_study(folder, **reading), sandbox=True)
    run_study(ledger, study=write_study(folder, **reading, options=", files=['*.csv']"), sandbox=True)
    assert list(events(ledger)[1]["data"]["files"]) == ["small.py", "items.csv"]


@pytest.mark.parametrize(
    "code",
    [
        "open({!r}).read()",
        "open('../outside.csv').read()",
        "import polars; polars.read_csv({!r})",
        'import duckdb; duckdb.sql("FROM {!r}")',
        "import polars; polars.read_csv(Path({1!r}) / 'outside.csv')",
    ],
)
def test_a_file_outside_the_folder_is_refused(folder, ledger, code):
    (outside := folder.with_name("outside.csv")).write_text("a\n1\n")
    with pytest.raises(InputError, match="beside the study's file"):
        run_study(
            ledger, study=write_study(folder, code.format(str(outside), str(outside.parent))), sandbox=True
        )


def test_a_file_that_only_real_replies_lead_to_is_not_read_unregistered(folder, ledger, provide):
    provider = provide(Provider())
    trial = only_for_real("open('prompt.txt').read()")
    with pytest.raises(RunStopped, match=r"files=\["):
        run_study(ledger, study=write_study(folder, trial))
    assert set(prompts(provider)) == {"x"}
    run_study(ledger, study=write_study(folder, trial, options=", files=['prompt.txt']"), amend="A file")
    assert audit(ledger, trust_code=True).ok


def test_too_large_a_file_and_a_device_are_refused_at_once(folder, ledger):
    assert "not a regular file" in cli("run", ledger, "--study", "/dev/zero", "--sandbox", status=2).stderr
    os.truncate(folder / "prompt.txt", 33 << 20)
    with pytest.raises(InputError, match="limit of 32 MiB"):
        run_study(ledger, study=write_study(folder, options=", files=['prompt.txt']"), sandbox=True)


@pytest.mark.parametrize("name", ["../escape.py", "/tmp/escape.py", ".bashrc", "a\\..\\b"])
def test_a_ledger_cannot_place_a_file_outside_its_folder(folder, ledger, name):
    run_study(ledger, study=write_study(folder), sandbox=True)
    logged = events(ledger)
    logged[1]["data"]["files"][name] = logged[1]["data"]["study_sha256"]
    with pytest.raises(CheckFailed, match="outside"):
        unpack(rewrite(ledger, logged), folder / "out")


ANALYSIS = """
from studyledger.analyses import summary
def analyse(db, plan): return summary(db, "Verdict {}", counts="SELECT {} AS n")
"""


def test_an_amendment_shows_its_diff_and_the_registered_result(folder, ledger, tmp_path, monkeypatch):
    run_study(ledger, study=write_study(folder, top=ANALYSIS.format("one", 1)), sandbox=True)
    study = write_study(folder, top=ANALYSIS.format("two", 2))
    run_study(ledger, study=study, sandbox=True, amend="typo")
    disclosure = audit(ledger).disclosure
    assert '-def analyse(db, plan): return summary(db, "Verdict one"' in disclosure
    assert '+def analyse(db, plan): return summary(db, "Verdict two"' in disclosure
    both = "After an amendment: Verdict two\nAs registered: Verdict one"
    assert both in str(result := analyse(ledger, study=study))
    assert (result.frames["counts"].item(), result.frames["registered_counts"].item()) == (2, 1)
    monkeypatch.setenv("STUDYLEDGER_HOME", str(tmp_path / "a stranger"))
    assert "use --trust-code" in analyse(ledger, study=study).as_registered
    write_report(ledger, page := tmp_path / "page.html", trust_code=True)
    assert "As registered: Verdict one" in page.read_text()


def test_exploration_after_the_run_is_marked_and_is_no_deviation(folder, ledger):
    run_study(ledger, study=(study := write_study(folder, top=ANALYSIS.format("one", 1))), sandbox=True)
    study.write_text(
        study.read_text() + '\n\ndef explore(db, plan):\n    return summary(db, "A look", more="SELECT 3")\n'
    )
    assert "More (exploratory)" in str(result := analyse(ledger, study=study))
    assert (result.sound, result.announcement()) == (True, "Verdict one")
    run_study(ledger, study=study, sandbox=True, amend="A look")
    assert audit(ledger, trust_code=True).deviations == ()
    assert "exploratory_more" in analyse(ledger, trust_code=True).frames


def test_a_function_explore_that_the_analysis_calls_is_part_of_the_registration(folder, ledger):
    top = ANALYSIS.replace('"Verdict {}"', "explore(db, plan).verdict").format(1)
    top += "def explore(db, plan): return summary(db, 'one')"
    run_study(ledger, study=write_study(folder, top=top), sandbox=True)
    assert violations(audit(ledger, study=write_study(folder, top=top.replace("'one'", "'two'")))) == {
        "study_file"
    }


STUDY = """
from parsing import score
from studyledger.analyses import summary
from studyledger.ledger import Items, Plan, Size, Study

class Ratings(Plan):
    items: Items = Items(file="items.xlsx", hidden=["truth"])

    def size(self):
        return Size(unit="item", units=self.items.n, calls=self.items.n)

async def protocol(run, plan):
    async def item(row):
        assert "truth" not in row
        return score((await run.ask(row["id"], open("prompt.txt").read() + row["text"])).text)

    await run.each(run.items(), item)

def analyse(db, plan):
    query = "SELECT count(*), sum(result::INT * truth) FROM units JOIN items ON unit = id"
    return summary(db, str(db.sql(query).fetchall()[0]))

study = Study("ratings", Ratings, protocol)
"""


def save_items(folder, n):
    book = openpyxl.Workbook()
    for row in [("id", "text", "truth"), *((f"i{i}", f"Text {i}", 1) for i in range(n))]:
        book.active.append(row)
    book.save(folder / "items.xlsx")


def test_a_study_is_killed_resumed_scored_again_for_free_and_extended(folder, tmp_path, provide):
    provider, (first, second, third) = provide(Provider()), (tmp_path / f"{n}.jsonl" for n in "abc")
    (study := folder / "ratings.py").write_text(STUDY)
    (folder / "parsing.py").write_text("def score(text): return 1")
    save_items(folder, 10)
    run_study(first, study=study)
    rewrite(first, events(first)[: events(first, "model.responded")[4]["seq"]])
    run_study(first, study=study)
    paid, before = len(provider.steps), first.read_bytes()

    (folder / "parsing.py").write_text("def score(text): return 2")
    with pytest.raises(InputError, match="--from"):
        run_study(first, study=study, amend="A parser bug")
    said = cli("run", second, "--from", first, "--study", study, "--reason", "A parser bug").stderr
    assert ("No new call is needed" in said, len(provider.steps), first.read_bytes()) == (True, paid, before)

    save_items(folder, 30)
    with pytest.raises(RunStopped):
        run_study(
            third, study=study, earlier=second, reason="More items", limit=5, say=(notices := []).append
        )
    run_study(third, study=study)
    assert any("At most 20 new calls" in notice for notice in notices)
    assert sorted(provider.steps[paid:]) == [f"i{i}" for i in range(10, 30)]

    shutil.rmtree(folder)
    (empty := tmp_path / "empty").mkdir()
    found = json.loads(cli("audit", third, "--trust-code", "--json", "--from", second, cwd=empty).stdout)
    [text] = [deviation["text"] for deviation in found["deviations"] if deviation["kind"] == "derived"]
    assert all(part in text for part in ("20 rows added to items", "10 model replies", "A parser bug"))
    assert "+def score(text): return 2" in audit(second, earlier=first).disclosure
    assert [analyse(ledger, trust_code=True).announcement() for ledger in (first, second, third)] == [
        "(10, 10)",
        "Not registered before the data. (10, 20)",
        "Not registered before the data. (30, 60)",
    ]
    assert all(audit(ledger, trust_code=True).status == 0 for ledger in (first, second))
