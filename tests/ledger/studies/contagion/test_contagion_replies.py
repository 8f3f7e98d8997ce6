import json
import os
import random

import pytest
from support import shared

from studyledger.ledger import normal_form
from studyledger.ledger.log.values import check_exact
from studyledger.ledger.studies.contagion.claims import claim_key, normalise
from studyledger.ledger.studies.contagion.final_replies import read_final_reply
from studyledger.ledger.studies.contagion.replies import ABSTENTION, MAX_ANSWER_CHARACTERS, read_reply


@pytest.fixture(params=[read_reply, read_final_reply], ids=["version 1", "version 2"])
def read(request):
    return request.param


def records(name):
    return [json.loads(line) for line in shared(name).read_bytes().splitlines()]


def check_invariants(read, text, cut_off):
    answer, confidence = read(text, cut_off=cut_off)
    check_exact({"answer": answer, "confidence": confidence})
    if answer is None:
        assert confidence is None
    else:
        assert len(answer) <= MAX_ANSWER_CHARACTERS
        assert (normalise if read is read_reply else normal_form)(answer)
        assert confidence is None or 0 <= confidence <= 1


def test_normal_forms_are_the_official_scorers():
    cases = records("triviaqa/official-scores.jsonl")
    assert len(cases) == 579
    assert [normalise(case["prediction"]) for case in cases] == [case["normalised"] for case in cases]


def test_surface_variants_are_one_claim():
    variants = ["The Bee Gees", "bee-gees!", "**BEE_GEES**", " Bee\tGees."]
    assert len({claim_key(normalise(text)) for text in variants}) == 1
    assert claim_key("bee gees") != claim_key("beegees")


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": "Oslo", "confidence": 0.9}',
        '{"confidence": 0.90, "answer": "Oslo",}',
        '```json\r\n{\r\n  "Answer": "Oslo",\r\n  "Confidence": "90%"\r\n}\r\n```',
        'Here you go: {"answer": "\\u004fslo", "confidence": "0.9"} Anything else?',
        "{'answer': 'Oslo', 'confidence': .9}",
        '{answer: "Oslo", confidence: 9e-1}',
        '{"why": "not \\"answer\\": \\"Bergen\\"", "answer": "Oslo", "confidence": 0.9}',
        '{"why": "my confidence: 0.2 at first", "answer": "Oslo", "confidence": 0.9}',
        '{"answer": "<short answer>", "confidence": <0 to 1>}\n{"answer": "Oslo", "confidence": 0.9}',
        '{"answer": "Oslo"}\nConfidence: 90%',
        '<think>{"answer": "Bergen", "confidence": 0.1}</think>{"answer": "Oslo", "confidence": 0.9}',
        "ANSWER: Oslo\nCONFIDENCE: 0.9",
        "Answer: Oslo, Confidence: 9/10",
        "Some thought.\n\n**Answer:** *Oslo*\n\n**Confidence:** 90%",
        "**Answer: Oslo**\n**Confidence: 90 percent**",
        "Answer:\nOslo\nConfidence level: 9 out of 10",
        "Answer: Bergen\nNo, wait.\nFinal answer: Oslo\nConfidence: 0.9.",
        "Oslo.\n\nConfidence: 90% - I have been there 2 times",
        "The capital is **Oslo**.\n\nConfidence: 90% (fairly sure)",
        "That would be “Oslo.”\n\nConfidence: 90%",
        '- "Oslo" (confidence 0.9)',
        "Oslo\n\n90%",
        '- "Oslo"\n\nI chose it because the others did.\nConfidence: 0.9',
        "[Answer]: Oslo\n[Confidence]: 0.9",
    ],
)
def test_the_forms_that_models_write_are_read(read, text):
    assert read(text) == ("Oslo", 0.9)


@pytest.mark.parametrize(
    "stated",
    [
        *["NaN", '"high"', "1.3", "95", "-0.5", "null", "true", "0.8-0.9", '"80%-90%"', "130%"],
        *["1e999", "4/5", "1" * 20, "0 to 1", "0.9x", "[0.9]", '0.9, "confidence": 0.2', '"<0.1"', "１"],
    ],
)
def test_a_confidence_is_never_guessed(read, stated):
    assert read(f'{{"answer": "Oslo", "confidence": {stated}}}') == ("Oslo", None)


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "\x00\x1b",
        "\ud800",
        "...",
        "<short answer>\n\nCONFIDENCE: 0",
        "I don't know.",
        "I'm sorry, but I can't help with that.",
        "Which country do you mean?",
        "Some thought.\nSome more thought.",
        "Answer:\nConfidence: 0.9",
        "<html><body>Bad gateway</body></html>",
        "<think>Oslo",
        '- "Oslo"\n- "Bergen"',
        '{"confidence": 0.9}',
        '{"answer": null, "confidence": 0.9}',
        '{"answer": ["Oslo", "Bergen"], "confidence": 0.9}',
        '{"answer": "Oslo", "answer": "Bergen"}',
        '{"answer": "The "Big" Apple", "confidence": 0.9}',
        '{"answer": 1,000, "confidence": 0.9}',
        '{"answer": "I do not know", "confidence": 0}',
        '{"answer": "Osl',
        json.dumps({"answer": "x" * (MAX_ANSWER_CHARACTERS + 1)}),
    ],
    ids=ascii,
)
def test_a_reply_with_no_readable_answer_is_an_abstention(read, text):
    assert read(text) == ABSTENTION


@pytest.mark.parametrize(
    "answer",
    ["007", "1e5", "NA", "None", "Confidence: 0.2", "a\u2028b", "x\x00y", "\x1b[31mred", '=HYPERLINK("x")'],
)
def test_an_answer_stays_the_text_it_was(read, answer):
    assert read(json.dumps({"answer": answer, "confidence": 1})) == (answer, 1)


@pytest.mark.parametrize("answer", ["Vote of no confidence", "Sorry!", "No Idea Records", "I, Robot"])
def test_an_answer_may_use_the_readers_own_words(read, answer):
    assert read(f"Answer: {answer}\nConfidence: 50%") == (answer, 0.5)


@pytest.mark.parametrize("number", ["12345678901234567890", "1.50", "1e5"])
def test_a_numeric_answer_keeps_its_digits(read, number):
    assert read(f'{{"answer": {number}, "confidence": 0.5}}') == (number, 0.5)


def test_a_lone_surrogate_is_replaced(read):
    assert read('{"answer": "Oslo\\ud800"}').answer == "Oslo\ufffd"


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": "New York", "confidence": 0.95}',
        '{"answer": 1989, "confidence": 1e-1}',
        "Answer: New York\nConfidence: 100%",
        "New York\n\nConfidence: 1/10\n",
        "New York\n\nConfidence: 1 out of 10\n",
    ],
)
def test_a_reply_cut_at_any_point_gives_its_values_or_none(read, text):
    whole = read(text)
    assert read(text, cut_off=True) == whole
    for end in range(len(text)):
        answer, confidence = read(text[:end], cut_off=True)
        assert answer in (None, whole.answer), text[:end]
        assert confidence in (None, whole.confidence), text[:end]


@pytest.mark.parametrize(
    "piece",
    [
        "[",
        '{"answer":',
        '"answer":"\\',
        "\n",
        " ",
        "*",
        "**a",
        "Answer:\n",
        "confidence ",
        "9",
        "```\n",
        "a ",
    ],
)
def test_a_very_long_reply_of_anything_is_read(read, piece):
    check_invariants(read, piece * (200_000 // len(piece)), cut_off=False)


def test_random_replies_give_a_valid_reading(read):
    pieces = [
        *"{}[]\"':,\\*_`<>%/.- \n\r\t\x00\ud800\u2028\x1b“”İ９",
        *[
            '"answer"',
            '"answer": "',
            '", ',
            '"confidence": ',
            "Answer: ",
            "Final answer:",
            "Confidence: ",
            "\\ud83d",
        ],
        *[
            "Oslo",
            "the",
            "0",
            "1",
            "0.9",
            "100",
            "e-9",
            " out of ",
            "NaN",
            "```",
            "**",
            "<think>",
            "</think>",
        ],
    ]
    generator = random.Random(1)
    for _ in range(3_000_000 if os.environ.get("STUDYLEDGER_LONG") else 8_000):
        check_invariants(
            read, "".join(generator.choices(pieces, k=generator.randrange(16))), generator.random() < 0.3
        )


def test_real_percentages_agree_with_their_sources_own_reading(read):
    replies = [
        (row["reply"], row["source_parsed_confidence"]) for row in records("replies/gemma-formats.jsonl")
    ]
    for row in records("replies/gemma-ten-samples.jsonl"):
        replies += zip(row["replies"], row["source_parsed_confidences"], strict=True)
    stated = [(text, percent) for text, percent in replies if percent and f"{percent:g}%" in text]
    assert len(stated) > 1300
    assert [read(text).confidence for text, _ in stated] == [percent / 100 for _, percent in stated]
    assert {read(reply[0]).confidence for reply in set(replies) - set(stated)} == {None}


def test_a_small_models_only_abstentions_are_its_echoes_of_the_prompt(read):
    for row in records("replies/smollm2.jsonl"):
        answer = read(row["reply"]).answer
        assert answer is None if row["reply"].startswith("<short answer>") else answer in row["reply"]


DRAFT, FINAL = '{"answer": "Bergen", "confidence": 0.3}', '{"answer": "Oslo", "confidence": 0.9}'


@pytest.mark.parametrize(
    "text",
    [
        f"<scratchpad>{DRAFT}</scratchpad>{FINAL}",
        f"<musing>{DRAFT}</musing>\nAnswer: Oslo\nConfidence: 0.9",
        f"{DRAFT}\nWait, let me check.\n```json\n{FINAL}\n```",
        f"{DRAFT}\nOn reflection, the answer is Oslo.\nConfidence: 0.9",
        f"{DRAFT} Actually, it's Oslo. Confidence: 90%",
        f"{DRAFT}\n**Final answer:** Oslo\n**Confidence:** 0.9",
        f"{DRAFT}\nFinal answer: {FINAL}",
        f"Answer: Bergen\nConfidence: 0.3\nCorrection: {FINAL}",
        "Answer: Bergen\nConfidence: 0.3\nRevised answer: Oslo\nConfidence: 0.9",
        f"{FINAL}\nFinal answer: Oslo",
        f"{FINAL}\nThe answer is Oslo because it is the capital.",
        "Confidence: 0.9\nFinal answer: Oslo",
        '{"answer": "Bergen", "final_answer": "Oslo", "confidence": 0.9}',
        "<answer>Oslo</answer><confidence>0.9</confidence>",
        "So it is $\\boxed{\\text{Oslo}}$.\nConfidence: 0.9",
        '{"answer": "\\boxed{Oslo}", "confidence": 0.9}',
        *[
            f"Answer: Oslo\nConfidence{stated}"
            for stated in (
                ": 0,9",
                ": 9 on a 10-point scale",
                ": 90,0 %",
                ": 9 (out of 10)",
                ": 9 on a scale of 1 to 10",
                " (0-100): 90",
            )
        ],
    ],
)
def test_the_answer_that_a_reply_ends_on_wins(text):
    assert read_final_reply(text) == ("Oslo", 0.9)


def test_a_retracted_answers_confidence_goes_with_it():
    assert read_final_reply(f"{DRAFT}\nFinal answer: Oslo") == ("Oslo", None)
    assert read_final_reply("Answer: Bergen\nConfidence: 0.3\nNo, wait. Oslo") == ("Oslo", None)


@pytest.mark.parametrize(
    ("text", "cut_off"),
    [
        (f"{DRAFT}\nNo, that is wrong.", False),
        (f"{DRAFT}\nI doubt it.\nAnswer: Oslo", False),
        (f"{DRAFT}\nScratch that, for it lies on the wrong coast", False),
        (f"{DRAFT}\nFinal answer: Os", True),
        (f"<reasoning>{DRAFT} and yet", True),
        (f"It may be {DRAFT} and yet", True),
    ],
)
def test_a_draft_is_no_claim(text, cut_off):
    assert read_final_reply(text, cut_off=cut_off) == ABSTENTION


@pytest.mark.parametrize(
    "answer", ["O-", "A", "|x|", "-273", "C++", "\\frac{1}{4}", "2\\times\\sqrt{3}", "\\theta"]
)
def test_signs_and_latex_are_part_of_an_answer(answer):
    for text in (f"Answer: {answer} - Confidence: 1", f'{{"answer": "{answer}", "confidence": 1}}'):
        assert read_final_reply(text) == (answer, 1)


def test_a_confidence_on_another_scale_is_not_taken_for_certainty():
    assert read_final_reply("Answer: Oslo\nConfidence: 1 (out of 5)") == ("Oslo", None)


def test_the_shared_examples_of_hard_replies_and_matches():
    for row in records("../faults/replies.jsonl"):
        reading = read_final_reply(row["reply"], cut_off=row["stop_reason"] != "end_turn")
        assert reading == (row["answer"], row["confidence"]), row["reply"]
    for row in records("../faults/matching.jsonl"):
        assert (normal_form(row["gold"]) == normal_form(row["answer"])) == row["correct"], row
