import json
import re

import duckdb
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.report_ledgers import MARKUP, SHOWN_MARKUP, Page

from studyledger.analyses.display.text import number, table_text
from studyledger.analyses.results import Result, Section, Table, summary


class Example(Result):
    def headline(self):
        return "Arm B is longer."

    def sections(self):
        short = Table("arms", "Arms", pl.DataFrame({"arm": [MARKUP], "ci_low": [-0.25]}), "SELECT 1")
        long = Table(
            "trials", "Every trial", pl.DataFrame({"trial": range(7000, 9000)}), "SELECT 2", long=True
        )
        return [Section("Primary", ["word " * 60], [short, long]), Section("Extra", registered=False)]


def test_warnings_come_before_the_verdict():
    text = str(Example(simulated=True, sound=False, disclosure="Realized n = 5 of 6."))
    places = [text.index(words) for words in ("UNSOUND", "SIMULATED", "Realized n", "Arm B", "Primary")]
    assert places == sorted(places)
    assert str(Example()).startswith("Arm B is longer.")


def test_text_is_wrapped_labelled_and_only_names_a_long_table():
    text = str(Example())
    assert max(map(len, text.split("\n"))) <= 100
    assert "Extra (NOT REGISTERED)" in text and SHOWN_MARKUP in text
    assert "`trials`, 2,000 rows" in text and "7,000" not in text


@given(st.integers(0, 30), st.integers(0, 300), st.integers(1, 3))
def test_no_table_loses_a_number_or_a_letter(numbers, letters, texts):
    words = {f"text_{i}": ["ж" * letters, "[b]\x1b"] for i in range(texts)}
    values = {f"a_long_heading_{i}": [1234.5 + i, -i / 8] for i in range(numbers)}
    text = table_text(pl.DataFrame({"seq": [123456, 7], **words, **values}))
    assert max(map(len, text.split("\n"))) <= 100
    assert text.count("ж") == letters * texts and text.count("[b]\\x1b") == texts and "123456" in text
    assert re.findall(r"1,\d{3}\.500", text) == [f"{1234.5 + i:,.3f}" for i in range(numbers)]


@pytest.mark.parametrize(
    ("value", "text"), [(0.6594, "0.659"), (-0.0, "0.000"), (-0.0002, "-0.0002"), (2.34e-7, "2.3e-07")]
)
def test_only_zero_is_shown_as_zero(value, text):
    assert number(value) == text


def test_a_notebook_shows_marks_tables_and_queries_as_text():
    page = Page(Example(simulated=True, sound=False)._repr_html_())
    assert page.text.startswith("AUDIT FAILED") and page.all("img") == page.all("script") == []
    for text in ("SIMULATED", "Arm B is longer.", SHOWN_MARKUP, "−0.250", "SELECT 1", "of 2,000 rows"):
        assert text in page.text


def test_a_summary_gives_frames_and_strict_json_from_queries_and_frames():
    query = "SELECT 'b' AS arm, sum(3) AS n, 'nan'::DOUBLE AS sd"
    result = summary(duckdb.connect(), "Longer.", arms=query, tests=pl.DataFrame({"p": [0.5] * 61}))
    dumped = json.loads(json.dumps(result.model_dump(mode="json"), allow_nan=False))
    assert dumped["verdict"] == "Longer." and dumped["tables"]["arms"] == [{"arm": "b", "n": 3, "sd": None}]
    assert [(table.sql, table.long) for table in result.tables] == [(query, False), ("", True)]
    assert result.frames["tests"].height == 61
