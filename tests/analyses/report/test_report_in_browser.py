import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import events
from support.report_ledgers import SHOWN_MARKUP, STUDY, contagion, own_study, peer_review
from support.runs import wait_until

from studyledger.analyses.report.page import write_report


@pytest.fixture(scope="module")
def pages(browser, tmp_path_factory):
    made = {}
    for study in (contagion, peer_review):
        ledger = study(tmp_path_factory.mktemp(study.__name__))
        made[study.__name__] = ledger.with_suffix(".html")
        write_report(ledger, made[study.__name__])
    return made


def choose(browser, selector, value):
    control = f"document.querySelector({selector!r})"
    browser.value(f"{control}.value = {json.dumps(value)}; {control}.dispatchEvent(new Event('input'))")
    return browser.texts("article .id span")


@pytest.mark.parametrize("width", [360, 1000])
@pytest.mark.parametrize("study", ["contagion", "peer_review"])
def test_the_page_loads_alone_without_errors_and_fits_the_screen(browser, pages, study, width):
    browser.open(pages[study], width)
    browser.value("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    assert browser.fits_the_screen()
    asked = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [pages[study].as_uri()]
    assert browser.errors() == []
    assert browser.value("document.querySelector('.banner').getBoundingClientRect().top") == 0


def test_the_grid_shows_what_each_agent_said_and_saw_in_the_ledger(browser, pages):
    browser.open(pages["contagion"])
    assert choose(browser, "[aria-label='Page size']", "30 a page") == [f"q{i}" for i in range(8) if i != 4]
    read = browser.value("""[...document.querySelectorAll("article .turn")].map((turn) => {
        turn.dispatchEvent(new Event("mouseenter"));
        const card = turn.closest("article");
        const said = [card.querySelector(".readout").textContent, card.querySelectorAll("line.lit").length];
        turn.dispatchEvent(new Event("mouseleave"));
        return [...said, Boolean(turn.querySelector("rect"))];
    })""")
    ledger = pages["contagion"].with_suffix(".jsonl")
    shown = {
        event["key"].partition("/")[2]: event["data"]["shown"] for event in events(ledger, "exposure.drawn")
    }
    answers = {event["key"].partition("/")[2]: event["data"] for event in events(ledger, "answer.recorded")}
    turns = sorted(turn for turn in answers if not turn.startswith("q4"))
    for turn, (text, lines, square) in zip(turns, read, strict=True):
        said, saw = answers[turn], shown.get(turn, [])
        assert text.startswith(f"Agent {said['agent']}, generation {said['generation']}")
        answer = (said["answer"] or "").replace("\u202e", "\\u202e")
        assert (f"“{answer}”, with confidence {said['confidence']:g}" if answer else "abstained") in text
        assert text.endswith(", ".join(map(str, saw)) + ".") and lines == len(saw)
        assert square == answer.lower().startswith("secret")


def test_the_keyboard_reaches_a_mark_and_its_transcript_on_a_phone(browser, pages):
    browser.open(pages["contagion"], 360)
    browser.value("document.querySelector('.controls input').focus()")
    browser.tab_to(".turn")
    browser.press("ArrowRight", "ArrowDown")
    assert browser.texts(".readout:not(:empty)")[0].startswith("Agent 1, generation 1, answered")
    assert browser.value("""{
        const readout = document.querySelector(".readout:not(:empty)").getBoundingClientRect();
        const mark = document.activeElement.getBoundingClientRect();
        const banner = document.querySelector(".banners").getBoundingClientRect();
        banner.bottom <= mark.top && mark.bottom <= readout.top && readout.bottom <= innerHeight
    }""")
    browser.press("Enter")
    wait_until(lambda: browser.value("document.activeElement.dataset.key") == "answer/q0/1/1")
    assert browser.value("document.activeElement.checkVisibility()")


def test_the_page_follows_dark_mode(browser, pages):
    def brightness(scheme):
        browser.open(pages["contagion"], scheme=scheme)
        colours = browser.value("{const s = getComputedStyle(document.body); [s.backgroundColor, s.color]}")
        return [int(re.findall(r"\d+", colour)[1]) > 127 for colour in colours]

    assert (brightness("light"), brightness("dark")) == ([True, False], [False, True])


def test_markup_in_an_answer_is_drawn_as_text(browser, pages):
    browser.open(pages["contagion"])
    assert SHOWN_MARKUP in browser.texts("article svg title")
    assert browser.value("document.images.length") == 0


def test_questions_can_be_paged_searched_and_filtered(browser, pages):
    browser.open(pages["contagion"])
    browser.value("document.querySelector('.controls button:enabled').click()")
    assert browser.texts("article .id span") == ["q7"]
    assert choose(browser, ".controls select", "The truth was said, then lost") == ["q3"]
    assert choose(browser, ".controls input", "number 2") == []
    assert choose(browser, ".controls select", "All questions") == ["q2"]


@pytest.mark.parametrize(("button", "name"), [("#figure-2 .save", "roc"), ("article .save", "grids.q0")])
def test_a_figure_saves_from_the_page_with_its_mark(browser, pages, tmp_path, button, name):
    browser.open(pages["contagion"])
    browser.send("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    browser.value(f"document.querySelector({button!r}).click()")
    saved = tmp_path / f"study.simulated.{name}.svg"
    wait_until(lambda: saved.exists() and saved.stat().st_size)
    assert "SIMULATED" in ElementTree.parse(saved).getroot().itertext()


def printed(browser, page):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on PATH")
    browser.open(page)
    return subprocess.run(
        ["pdftotext", "-", "-"], input=browser.pdf(), capture_output=True, check=True
    ).stdout


def test_paper_gets_every_column_of_a_wide_table(browser, tmp_path):
    columns = ", ".join(f"{1000 + n}.125 AS measure_{n}" for n in range(30))
    analysis = f"def analyse(db, plan):\n    return summary(db, 'Wide.', wide='SELECT {columns}')"
    ledger, study = own_study(tmp_path, STUDY + analysis)
    write_report(ledger, tmp_path / "wide.html", study=study)
    text = printed(browser, tmp_path / "wide.html")
    assert [n for n in range(30) if b"1,0%02d.1" % n not in text] == []


def test_paper_gets_the_queries_the_plan_and_the_mark_on_every_sheet(browser, pages):
    text = printed(browser, pages["contagion"])
    assert b'"max_usd"' in text
    sheets = text.decode().split("\f")[:-1]
    assert len(sheets) > 3 and all("SIMULATED" in sheet for sheet in sheets)
    assert b"FROM claims" in text and b"Questions 1 to 6 of 7" in text and b"Save SVG" not in text
