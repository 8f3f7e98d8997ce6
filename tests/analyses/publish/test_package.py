"""The replication package, as its publisher and a stranger meet it."""

import shutil

import polars as pl
import pytest
from support import ROOT, cli, events, experiments
from support.authority import Authority
from support.packages import STORIES, all_bytes, check_as_a_stranger, run_stories
from support.runs import rewrite

from studyledger.analyses import analyse, write_package
from studyledger.analyses.publish.leaks import search
from studyledger.analyses.publish.passages import Finder, passages
from studyledger.ledger import Ledger
from studyledger.ledger.checkpoints import checkpoint, keygen
from studyledger.ledger.sandbox.server import serve
from studyledger.schemas.errors import CheckFailed, InputError


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A folder with a stamped study, its key, its checkpoint, and its package without the unit p1."""
    folder = tmp_path_factory.mktemp("lab")
    with serve(Authority(folder / "authority")) as address:
        ledger = run_stories(folder, plan=f'[operations]\ntimestamp_url = "{address}"\n')
    keygen(folder / "lab")
    (folder / "end.note").write_text(checkpoint(ledger, folder / "lab.key"), "utf-8")
    options = "--study stories.py --checkpoint end.note --public-key lab.pub --key lab.key --withhold p1"
    printed = cli("publish", "study.jsonl", "-o", "package", *options.split(), cwd=folder).stderr
    assert "withheld too" in printed and "judging-0" in printed
    return folder


def test_a_stranger_checks_a_package_with_a_withheld_unit_from_its_readme(lab, tmp_path):
    printed = check_as_a_stranger(lab / "package", tmp_path / "elsewhere", status=4)
    assert "Audit passed in part" in printed and printed.count("signed by lab") >= 2
    assert "applied    re-execution" in printed and "applied    the package's tables" in printed
    assert "exit status is 4" in (lab / "package/README.md").read_text()


def test_the_package_has_every_part_and_none_of_the_withheld_text(lab):
    package = lab / "package"
    assert names(package) == sorted(
        [
            "README.md",
            "checklist.md",
            "checkpoints",
            "registration.md",
            "report.html",
            "requirements.txt",
            "study",
            "study.jsonl",
            "tables",
        ]
    )
    assert names(package / "study") == ["items.jsonl", "plan.toml", "stories.py"]
    assert pl.read_parquet(package / "tables/scores.parquet").height == 4
    book = (package / "tables/codebook.md").read_text()
    assert "Tokens written." in book and "SIMULATED" in book and "WITHHELD" in book
    [reply] = [
        e["data"]["text"] for e in events(lab / "study.jsonl", "model.responded") if e["key"] == "retell/p1"
    ]
    content = all_bytes(package)
    assert (
        STORIES["p2"].encode() in content and b"Quarrington" not in content and reply.encode() not in content
    )
    assert b"PRIVATE" not in content and str(lab).encode() not in content


def test_openssl_verifies_the_tokens_of_a_package(lab):
    authority = Authority.__new__(Authority)
    authority.folder = lab / "authority"
    tokens = list((lab / "package/checkpoints").glob("*.tsr"))
    assert len(tokens) == 2
    assert all(
        authority.verifies(file.read_bytes(), file.with_suffix(".note").read_text()) for file in tokens
    )


def test_an_edit_to_a_table_or_the_code_fails_the_check_and_other_line_ends_do_not(lab, tmp_path):
    package = shutil.copytree(lab / "package", tmp_path / "package")
    for file in package.rglob("*"):
        if file.is_file() and file.suffix not in (".parquet", ".tsr"):
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    scores = package / "tables/scores.parquet"
    pl.read_parquet(scores).with_columns(pl.col("words") + 1).write_parquet(scores)
    (package / "tables/units.csv").write_text("unit\np1\n")
    (package / "study/stories.py").write_text("# Nothing to see.\n")
    printed = " ".join(check_as_a_stranger(package, tmp_path / "elsewhere", status=1).split())
    assert "ledger gives: tables/scores.parquet, tables/units.csv, study/stories.py." in printed


def test_an_experiment_keeps_its_results_without_any_text(tmp_path):
    ledger = experiments.run(tmp_path, 6)
    published = write_package(ledger, tmp_path / "package", withhold_text=True, reason="Licensed.")
    assert published.status == 0
    assert analyse(tmp_path / "package/study.jsonl").hypotheses == analyse(ledger).hypotheses
    assert experiments.items(6)[2]["scenario"].encode() not in all_bytes(tmp_path / "package")


def test_a_ledger_of_the_first_release_is_published_with_its_study_file(tmp_path):
    ledger, study = (ROOT / f"tests/format1/amended{suffix}" for suffix in (".jsonl", ".py"))
    published = write_package(ledger, tmp_path / "package", study=study)
    assert (tmp_path / "package/amended.jsonl").read_bytes() == ledger.read_bytes()
    assert published.status == 0 and "--study study/amended.py" in published.command
    check_as_a_stranger(tmp_path / "package", tmp_path / "elsewhere", status=0)


def notes(folder, *texts):
    with Ledger(folder / "notes.jsonl") as ledger:
        for text in texts:
            ledger.append("note.added", {"text": text})
    return folder / "notes.jsonl"


@pytest.mark.parametrize("key", ["lab-7f3a9c1e5b2d4f60a8c7", "sk-ant-api03-" + "Ab1" * 12])
def test_a_key_stops_the_publication_and_is_not_repeated(tmp_path, monkeypatch, key):
    monkeypatch.setenv("LAB_API_KEY", "lab-7f3a9c1e5b2d4f60a8c7")
    with pytest.raises(InputError, match=r"notes\.jsonl, line 3 holds") as raised:
        write_package(notes(tmp_path, "Fine.", f"Use\n{key}."), tmp_path / "package")
    assert key not in str(raised.value) and names(tmp_path) == ["notes.jsonl"]


def test_addresses_and_possible_secrets_are_listed(tmp_path):
    ledger = notes(tmp_path, "Ask\nada@example.org.", "password: hunter2hunter2")
    remarks = " ".join(write_package(ledger, tmp_path / "package").remarks)
    assert "line 2 holds the email address ada@example.org" in remarks
    assert "line 3 holds what may be a secret" in remarks and "hunter2" not in remarks


def test_nothing_is_replaced_and_nothing_is_left_after_a_refusal(lab, tmp_path):
    ledger = shutil.copy(lab / "study.jsonl", tmp_path)
    with pytest.raises(InputError, match="exists already"):
        write_package(ledger, lab / "package")
    with pytest.raises(InputError, match=r"withheld text would remain in study\.jsonl"):
        write_package(
            ledger, tmp_path / "package", withhold=["p2"], reason=f"It says: {STORIES['p2'].upper()}"
        )
    rewrite(tmp_path / "study.jsonl", events(ledger)[:-3])
    with pytest.raises(CheckFailed, match="its tail is cut"):
        write_package(ledger, tmp_path / "package", checkpoints=[lab / "end.note"])
    assert names(tmp_path) == ["study.jsonl"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", "<p>Zo&euml; O&#39;Neill &amp; her cat</p>"),
        ("page.html", '<script type="application/json">["Zo\\u00eb O\'Neill\\n& her cat"]</script>'),
        ("page.html", '<a href="data:text/csv;base64,Wm/DqyBPJ05laWxsICYgaGVyIGNhdA==">'),
        ("table.csv", 'a\n"{""text"":""Zo\\u00eb O\'Neill\\t& her cat""}"\n'),
        ("table.parquet", None),
    ],
)
def test_no_escape_hides_text_from_the_search(tmp_path, name, content):
    secret = "Zoë O'Neill & her cat"
    ledger = notes(tmp_path, "Fine.")
    assert search(tmp_path, ledger.name, {}, passages(secret)) == []
    if content:
        (tmp_path / name).write_text(content, "utf-8")
    else:
        pl.DataFrame({"texts": [[secret]]}).write_parquet(tmp_path / name)
    with pytest.raises(InputError, match=f"would remain in {name}"):
        search(tmp_path, ledger.name, {}, passages(secret))


def test_any_long_quotation_is_found_also_in_a_script_without_spaces():
    for parts, space in (([f"w{n}" for n in range(60)], " "), ([chr(0x4E00 + n) for n in range(60)], "")):
        finder = Finder(passages(space.join(parts)))
        assert all(finder.found_in([space.join(parts[start : start + 15])]) for start in range(46))
        assert not finder.found_in([space.join(reversed(parts))])
