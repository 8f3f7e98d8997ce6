import base64
import html
import io
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from support import ROOT, cli, events
from support.report_ledgers import SHOWN_MARKUP, STUDY, Page, contagion, own_study, peer_review
from support.runs import Provider, message, rewrite, small_plan

from studyledger.analyses.report import transcripts
from studyledger.analyses.report.page import write_report
from studyledger.analyses.transcripts.index import read_index
from studyledger.ledger import Ledger
from studyledger.ledger.runner.runs import run_study
from studyledger.ledger.steps.draws import draw
from studyledger.ledger.studies.peer_review.importing import import_observations
from studyledger.ledger.studies.peer_review.plan import init_peer_review
from studyledger.replay import open_tables
from studyledger.replay.frames import frame
from studyledger.replay.peer_review.exporting import export_observations
from studyledger.schemas.errors import CheckFailed, InputError, RunStopped

ANALYSIS = """
class Drawn(Summary):
    def figures(self):
        axes = Drawing().subplots()
        axes.bar(["$\\\\frac$ <b>"], [1000], log=True)
        return [Figure("../bars", "Bars", "One bar.", axes.figure)]

def analyse(db, plan):
    return Drawn(**dict(summary(db, "Both <i>ran</i>.", trials="SELECT unit FROM units ORDER BY 1")))
"""


def report(ledger, **options):
    out = ledger.with_suffix(".html")
    audit, result = write_report(ledger, out, **options)
    return audit, result, Page(out.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    return contagion(tmp_path_factory.mktemp("contagion"))


@pytest.fixture(scope="module")
def made(ledger):
    return report(ledger, files=ledger.parent / "paper")


def test_the_page_holds_the_verdict_the_disclosure_and_every_section(made):
    audit, result, page = made
    expected = [result.headline(), audit.head, "Realized n = 7 of 8 questions.", "7 questions analysed"]
    expected += [deviation.text for deviation in audit.deviations]
    expected += [text for section in result.sections() for text in (section.title, *section.text)]
    assert [text for text in expected if text not in page.text] == []
    assert "Early-mover among all claims Not registered" in page.text
    assert page.text.index("SIMULATED These numbers") < page.text.index(result.headline())


def test_the_page_says_what_was_studied_before_it_gives_a_verdict(made):
    _, result, page = made
    opening = page.text[: page.text.index(result.headline())]
    for part in ("Question When language models", "put to 3 agents", "at temperature 0.7", "Hypothesis "):
        assert part in opening


def test_a_study_with_no_description_opens_with_its_docstring_which_is_not_executed(tmp_path):
    ledger, _ = own_study(tmp_path, '"""Do <two> trials\nend?"""\n' + STUDY)
    audit, _, page = report(ledger)
    assert audit.status == 4 and "My trials The study Do <two> trials end?" in page.text


def test_an_amendment_shows_its_diff_and_an_exploration_says_what_it_is(tmp_path):
    ledger, study = own_study(tmp_path, STUDY + ANALYSIS)
    study.write_text(STUDY + ANALYSIS.replace("Both", "The two") + "explore = analyse\n")
    run_study(ledger, study=study, sandbox=True, amend="Clearer words.")
    page = report(ledger, trust_code=True, files=tmp_path / "paper")[2]
    assert (
        '+ return Drawn(**dict(summary(db, "The two' in page.text
        and "audit mine.jsonl --trust-code" in page.text
    )
    assert "Trials (exploratory)" in page.text and "Bars (exploratory)" in page.text
    figures = sorted((tmp_path / "paper").glob("*bars*.svg"), key=lambda path: len(path.name))
    assert ["EXPLORATORY" in figure.read_text(encoding="utf-8") for figure in figures] == [False, True]


def test_each_deviation_opens_the_very_lines_of_the_ledger(ledger, made):
    audit, _, page = made
    lines = ledger.read_text(encoding="utf-8").split("\n")
    (drop,) = (deviation for deviation in audit.deviations if deviation.kind == "content_filter")
    assert {events(ledger)[seq - 1]["type"] for seq in drop.events} == {"model.blocked", "unit.dropped"}
    assert all(lines[seq - 1] in page.text for seq in drop.events)


def test_each_table_shows_a_query_that_runs_and_gives_it(ledger, made):
    _, result, page = made
    queries = [
        html.unescape(sql) for sql in re.findall(r"<pre data-label=[^>]*>(.*?)</pre>", page.html, re.S)
    ]
    tables = [div for div in page.all("div") if div.get("class", "").split()[:1] == ["table"]]
    assert len(queries) == len(tables) == len(result.frames) + 3
    with open_tables(ledger) as db:
        answers = [frame(db, sql) for sql in queries]
    assert any(answer.equals(result.frames["claims"]) for answer in answers)


def test_the_page_refers_to_nothing_outside_itself(made):
    page = made[2]
    addresses = [
        value for _, found in page.elements for name, value in found.items() if re.search("href|src", name)
    ]
    assert addresses and all(address.startswith(("#", "data:")) for address in addresses)
    assert re.findall(r"url\([^#]|@import", page.html) == []
    assert any(meta.get("content", "").startswith("default-src 'none'") for meta in page.all("meta"))


def test_every_prompt_and_reply_is_in_the_page(ledger, made):
    page = made[2]
    prompts = [
        event["data"]["request"]["messages"][0]["content"] for event in events(ledger, "model.requested")
    ]
    replies = [event["data"]["response"]["content"][0]["text"] for event in events(ledger, "model.responded")]
    shown = [
        html.unescape(text)
        for text in re.findall(r'<div class="said" dir="auto">(.*?)</div>', page.html, re.S)
    ]
    assert Counter(text.replace("\u202e", "\\u202e") for text in prompts + replies) <= Counter(shown)
    assert "All 8 transcripts" in page.text


def test_transcripts_beyond_the_limit_are_a_drawn_sample(ledger):
    index = read_index(ledger)
    room = len(transcripts.embedded(index, 10**6).encode()) // 2
    sample = transcripts.embedded(index, room)
    names = re.findall(r"<summary>(q\d)", sample)
    order = draw(events(ledger)[0]["hash"], "transcripts", [f"q{i}" for i in range(8)], len(names))
    assert 2 <= len(names) < 8 and names == sorted(order) and len(sample.encode()) < room + 1000
    assert f"room for {len(names)} of the 8 transcripts" in sample


def test_blocked_attempts_are_related_to_the_dropped_units(ledger, made):
    blocked = len(events(ledger, "model.blocked"))
    assert blocked > 1 and f"In this question, {blocked} calls were blocked" in made[2].text
    assert f"{blocked} blocked attempts fell in 1 question" in made[2].text


def test_the_evidence_for_a_conflict_shows_the_reply_and_its_reason(tmp_path):
    old = Path(shutil.copy(ROOT / "tests" / "format1" / "peer-review.jsonl", tmp_path))
    conflicts = [event for event in events(old, "http.responded") if event["data"]["status"] == 409]
    disclosure = Page(report(old)[2].html.partition('id="disclosure"')[2].partition("</section>")[0]).text
    assert conflicts
    for event in conflicts:
        assert (
            f"HTTP 409, event {event['seq']}{json.dumps(event['data']['response']).replace(': ', ':')}"
            in disclosure
        )
        assert old.read_text(encoding="utf-8").split("\n")[event["seq"] - 1] in disclosure


def test_model_text_stays_text(made):
    page = made[2]
    assert SHOWN_MARKUP in page.text
    assert page.all("img") == [] and len(page.all("script")) == 2
    assert "\u202e" not in page.html


def test_figures_and_tables_are_saved_with_their_mark(ledger, made):
    result, folder = made[1], ledger.parent / "paper"
    for name in ("bootstrap", "roc", "aucs", "claims_by_generation", "grids", "attrition"):
        drawing = ElementTree.parse(folder / f"study.simulated.{name}.svg").getroot()
        assert list(drawing.itertext()).count("SIMULATED") == 1
        assert (folder / f"study.simulated.{name}.pdf").read_bytes().startswith(b"%PDF")
    for name, table in result.frames.items():
        assert pl.read_parquet(folder / f"study.simulated.{name}.parquet").equals(table)
        assert pl.read_csv(folder / f"study.simulated.{name}.csv").shape == table.shape


def test_the_tables_attached_to_the_page_are_exact(made):
    _, result, page = made
    links = {link["download"]: link["href"] for link in page.all("a") if "download" in link}
    attached = base64.b64decode(links["study.simulated.primary.parquet"].partition(",")[2])
    assert pl.read_parquet(io.BytesIO(attached)).equals(result.frames["primary"])


def test_one_ledger_always_gives_the_same_page(ledger, made):
    done = cli("report", ledger, "-o", ledger.parent / "new" / "again.html")
    assert (ledger.parent / "new" / "again.html").read_text(encoding="utf-8") == made[2].html
    assert done.stdout == "" and "SIMULATED" in done.stderr


def test_a_real_run_is_not_marked_and_an_unfinished_one_is(tmp_path):
    with pytest.raises(RunStopped):
        contagion(tmp_path, marked=False, limit=1)
    page = report(tmp_path / "study.jsonl")[2]
    assert "SIMULATED" not in page.html
    assert page.text.index("UNFINISHED The run") < page.text.index("P-S3 has no verdict")
    assert "Undefined: " in page.text and re.search(r"7\s*not started", page.text)


def test_a_violation_is_marked_everywhere_and_fails_the_command(ledger, tmp_path):
    forged = events(ledger)
    next(event for event in forged if event["type"] == "answer.recorded")["data"]["confidence"] = 0.123
    cli("report", rewrite(tmp_path / "forged.jsonl", forged), "--files", tmp_path, status=1)
    page = Page((tmp_path / "forged.html").read_text(encoding="utf-8"))
    assert page.text.startswith("AUDIT FAILED") and '"confidence":0.123' in page.text
    assert "AUDIT FAILED" in (tmp_path / "forged.simulated.unsound.roc.svg").read_text(encoding="utf-8")


def test_a_broken_chain_gets_no_page(ledger, tmp_path):
    broken = tmp_path / "broken.jsonl"
    broken.write_bytes(ledger.read_bytes().replace(b"Rome2", b"Roma2", 1))
    with pytest.raises(CheckFailed, match="chain breaks"):
        report(broken)
    assert not broken.with_suffix(".html").exists()


def test_many_large_deviations_are_cut_and_the_page_says_so(tmp_path):
    with Ledger(tmp_path / "bad.jsonl") as ledger:
        ledger.append_many(("model.responded", {"noise": '"' * 20_000}) for _ in range(150))
    audit, _, page = report(tmp_path / "bad.jsonl")
    assert len(audit.deviations) == 150 and len(page.html.encode()) < 1_000_000
    assert "the first 100 of 150 deviations" in page.text and "more bytes" in page.text


def test_recorded_calls_get_their_counts_and_spend(ledger, tmp_path):
    calls = [event for event in events(ledger) if event["type"].startswith(("ledger.", "model."))]
    audit, result, page = report(rewrite(tmp_path / "calls.jsonl", calls))
    attempts = sum(event["type"] == "model.requested" for event in calls)
    usd = sum(event["data"].get("cost_usd") or 0 for event in calls)
    assert audit.ok and result is None and "no plan is registered" in page.text
    assert f"{attempts} attempts at a model call" in page.text and f"${usd:.4f}" in page.text


def test_cache_tokens_count_when_only_one_kind_is_reported(tmp_path, provide):
    usage = {"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": 1001}
    provide(Provider(lambda step, n: message(usage=usage)))
    run_study(path := tmp_path / "study.jsonl", small_plan(tmp_path, 1))
    assert ">6,006</td>" in report(path)[2].html


def test_a_study_with_no_analysis_says_why_it_has_no_verdict(tmp_path):
    ledger, study = own_study(tmp_path, STUDY)
    assert "mine.py defines no analyse" in report(ledger, study=study)[2].text
    unchecked = report(ledger)[2].text
    assert "Name it with --study FILE" in unchecked and "Passed in part" in unchecked


def test_a_users_tables_and_figures_are_shown_marked_and_saved(tmp_path):
    ledger, study = own_study(tmp_path, STUDY + ANALYSIS)
    page = report(ledger, study=study, files=tmp_path / "paper")[2]
    for text in ("My trials", "Both <i>ran</i>.", "SELECT unit FROM units", "$\\frac$ <b>"):
        assert text in page.text
    assert "mathdefault" not in page.text
    assert "SIMULATED" in (tmp_path / "paper" / "mine.simulated._bars.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("fault", ["axes.nonesuch()", "axes.set_title('$\\\\frac$', parse_math=True)"])
def test_a_users_broken_figure_is_named_without_a_traceback(tmp_path, fault):
    source = STUDY + ANALYSIS.replace("        return [Figure", f"        {fault}\n        return [Figure")
    ledger, study = own_study(tmp_path, source)
    with pytest.raises(InputError, match=r"mine\.py"):
        report(ledger, study=study)


@pytest.mark.parametrize("name", ["study.jsonl", "plan.toml", "link.html"])
def test_a_report_never_replaces_the_ledger_or_a_plan(ledger, name):
    if name == "link.html":
        (ledger.parent / name).symlink_to(ledger)
    before = (ledger.parent / name).read_bytes()
    with pytest.raises(InputError, match=name):
        write_report(ledger, ledger.parent / name)
    assert (ledger.parent / name).read_bytes() == before


def test_imported_reviews_get_every_figure_and_are_disclosed_as_imported(tmp_path):
    observations, imported = tmp_path / "observations.jsonl", tmp_path / "imported.jsonl"
    export_observations(peer_review(tmp_path), observations)
    init_peer_review(tmp_path / "plan.toml")
    import_observations(imported, observations, tmp_path / "plan.toml")
    audit, result, page = report(imported)
    assert f"{audit.realized} observations imported" in page.text and "The data were IMPORTED" in page.text
    assert len(page.all("svg")) == len(result.figures()) + 1 == 7 and "Undefined: " not in page.text


def test_a_peer_review_study_too_small_to_test_gives_reasons(tmp_path):
    _, result, page = report(peer_review(tmp_path, reviewers=["agent-2"], licences_per_session=1))
    assert result.primary.reason and result.primary.reason in page.text
    assert "Undefined: " in page.text and not re.search(r"\b(nan|None)\b(?! found)", page.text)
