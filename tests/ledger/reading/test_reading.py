import json
import random

import pytest
from support import shared

from studyledger.ledger import (
    final_part,
    normal_form,
    read_choice,
    read_json,
    read_number,
    read_text_answer,
    without_reasoning,
)

REASONING = [
    "<think>{}</think>",
    "<Thinking>\n{}\n</Thinking>\n",
    '<reasoning effort="high">{}</reasoning>',
    "<scratchpad>{}</scratchpad><reflection>{}</reflection>",
    "<seed:think>{}</seed:think>",
    "<musing>{}</musing>",
    "[THINK]{}[/THINK]",
    "◁think▷{}◁/think▷",
    "{}</think>",
    "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel>thought\n{}<channel|>",
    "Thinking...\n{}\n...done thinking.\n",
    "analysis{}assistantfinal",
    "```thinking\n{}\n```\n",
]


@pytest.mark.parametrize("form", REASONING)
def test_reasoning_is_passed_over_in_any_tag(form):
    assert without_reasoning(form.replace("{}", "Rating: 2") + "6") == "6"


@pytest.mark.parametrize("opening", ["<think>", "<musing>", "[THINK]", "<|channel|>analysis<|message|>"])
def test_reasoning_that_never_ends_leaves_nothing(opening):
    assert without_reasoning(opening + "Rating: 2, but") == ""


@pytest.mark.parametrize("text", ['{"answer": "<think>"}', "x <y and y> z", "<city>Paris</city>", "[note] a"])
def test_other_brackets_stay(text):
    assert without_reasoning(text) == text


@pytest.mark.parametrize(
    "text",
    [
        *["5", " 5.\n", "**5**", "5.0", "Five", "[5]", "5/7", "**5**/7", "5 out of 7", "5 (somewhat likely)"],
        *["Rating: 5", "**Rating:** 5/7", "Rating (1-7): 5", "Likelihood: 5", "Answer:\n5", "### 5"],
        *["<rating>5</rating>", "<likelihood>5</likelihood>", "So $\\boxed{5}$.", "5\nConfidence: 0.9"],
        '```json\n{"rating": 5, "confidence": 0.9, "why": "Wait, no. Rating 2"}\n```',
        '{"likelihood": 5}',
        "On a scale of 1 to 7, I would say 5.",
        "On a scale from 1 (never) to 7 (always), I'd rate it a 5 because 200 people live.",
        "I'd give it a **5** out of 7.",
        "5 - the plan saves 200 people, and 1 in 3 is poor odds.",
        "On a scale of 1 to 7, where 1 is not likely and 7 is very likely, I would rate it a 5.",
        "Decision: gamble\nRating: 5",
        "Rating - 5",
        "I'd give this one a 5.",
        "On a 7-point scale, I'd say 5.",
        "Most people would say 2, but I'd say 5.",
        "My rating is 5, out of a maximum of 7.",
        "Rating: 2\nI need to correct myself.\nRating: 5",
        "5\n\nThe expected value is 200.",
        "1. It is risky.\n2. It may pay.\n\nMy rating is 5.",
        "It is 2 lives against 6.\nRating: 5",
        "Rating: 2\nNo, that is wrong.\nRating: 5",
        "Rating: 2\nActually, make that 5.",
        "Rating: 2\n\nFinal rating: 5",
        "Rating: 5\nActually, many would agree.",
        "Rating: 5\nThat is wrong because it harms people.",
    ],
)
def test_a_number_is_read_in_the_forms_that_models_write(text):
    assert read_number(text, 1, 7) == 5


@pytest.mark.parametrize(
    "text",
    [
        *["", "Either 2 or 6", "2 or 6", "Rating: 2, maybe 6", "4-5", "4 - 5", "4 to 5", "4,5", "2\n6", "5?"],
        *["8", "0", "-5", "5/10", "5%", "5e3", "5th", "5:30", "1-7", "Rating: N/A\nIt is 5.", "Rating: 9\n5"],
        "I would not say 5.",
        "Between 2 and 6.",
        "I cannot rate this, for 3 reasons.",
        "I am GPT-4.",
        "It could be 2. Or 6.",
        "Some would say 2.",
        *[
            "I will pass on this one.",
            "I need to think about that one.",
            "One, it is risky. Two, it is final.",
        ],
        *[
            "I'd give it 5 on a scale of 1 to 10.",
            "On a 10-point scale, I'd say 6.",
            "6, on a 0-10 scale",
            ">4",
        ],
        *["A risk-seeker would say 7.", "Most people would say 6. I lean to 2.", "6, or rather 4."],
        "My first instinct is 6. However, on balance I lean toward 3.",
        "1. It is risky.\n2. It may pay.",
        "Rating: 2\nRating: 6",
        "Rating: 2\nScratch that.",
        *["Rating: 2\nWait, I meant six or so.", "Rating: 2\nActually, I was wrong.", "2\nI retract that."],
        '{"rating": [2, 6]}',
        "<think>5",
        "Either \\boxed{2} or \\boxed{6}",
    ],
)
def test_a_number_is_never_guessed(text):
    assert read_number(text, 1, 7) is None


@pytest.mark.parametrize(
    ("text", "low", "high", "number"),
    [
        ("70%", 0, 100, 70),
        ("70%", 0, 1, 0.7),
        ("0,85", 0, 1, 0.85),
        ("−2", -3, 3, -2),
        ("Rating: -2", -3, 3, -2),
        ("$1,250.50", 0, 1e6, 1250.5),
    ],
)
def test_signs_and_scales_count(text, low, high, number):
    assert read_number(text, low, high) == number


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        *[(text, "B") for text in ("B", "b.", "(B)", "**B**", "B) Rome", "Option B", "Answer: B", "rome")],
        *[
            (text, "B")
            for text in ("A good question. I choose B.", "The answer is B, because A is in France.")
        ],
        ('{"choice": "B"}', "B"),
        *[(text, "B") for text in ("I would choose Plan B.", "B is correct", "I'd go with B over A.")],
        ("A: it is old.\nB: it is older.\nI choose B.", "B"),
        ("A: it is old.\nI choose B.", None),
        ("B. A city in Italy.", "B"),
        ("I reject option A and choose B.", "B"),
        *[(text, None) for text in ("I reject option A.", "The wrong answer is A.", "I disagree with A.")],
        *[(text, None) for text in ("The worst is A.", "Compared with A, the other is better.")],
        ("Answer: A\nWait, no.\nAnswer: B", "B"),
        *[(text, None) for text in ("A or B", "A, B", "A/B", "C", "A good question.", "It is not B.")],
        *[(text, None) for text in ("A) Paris\nB) Rome", "A) Rome", "Both A and B.", "I can't choose B.")],
    ],
)
def test_a_choice_is_its_label_or_its_text(text, chosen):
    assert read_choice(text, {"A": "Paris", "B": "Rome"}) == chosen


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("No, that is wrong.", "no"),
        ("YES!", "yes"),
        ("Yes, but ultimately no.", None),
        ("Yes, there is no doubt.", "yes"),
        ("The defendant is not guilty.", "not guilty"),
        ("I think he is guilty.", "guilty"),
        *[
            (text, None)
            for text in ("Yes and no.", "No idea.", "Nobody knows", "I don't think he is guilty.")
        ],
    ],
)
def test_a_choice_among_words(text, chosen):
    assert read_choice(text, ["yes", "no", "guilty", "not guilty"]) == chosen


def test_json_is_read_from_fences_and_prose():
    assert read_json('<think>{"a": 1}</think>Here:\n```json\n{"a": {"b": 2}}\n```') == {"a": {"b": 2}}
    assert read_json('{"a": 1}\nCorrection: {"a": 2}') == {"a": 2}
    assert [read_json(text) for text in ('{"a": 1} {"a": 2}', '{"a": {"b": 2}', "none")] == [None] * 3


@pytest.mark.parametrize(
    "text", ["Oslo.", "The answer is Oslo", "Hm.\n**Answer:** Oslo", '{"answer": "Oslo", "confidence": 1}']
)
def test_a_short_answer_is_read(text):
    assert read_text_answer(text) == "Oslo"
    assert read_text_answer("Answer: Bergen\nAnswer: Oslo") is None


@pytest.mark.parametrize(
    "turn",
    [
        "Hmm, no.",
        "Sorry,",
        "That's wrong. It is",
        "On reflection,",
        "No,",
        "Oops, that should be",
        "Wait, I meant",
    ],
)
def test_an_answer_that_is_replaced_in_passing_does_not_stand(turn):
    assert read_text_answer(f'{{"answer": "Lyon"}}\n{turn} New York.') == "New York"
    assert read_number(f"Rating: 2\n{turn} 5.", 1, 7) == 5


@pytest.mark.parametrize(
    "aside", ["Sorry, just a guess.", "Actually, Lyon is known for its food.", "Hmm, Paris?"]
)
def test_an_aside_replaces_nothing(aside):
    assert read_text_answer(f"Answer: Lyon\n{aside}") == "Lyon"


SAME = [
    ["1,000", "1000", "1000.0", "+1000", "１０００"],
    ["2.50", "2.5", "$2.5$", "\\(2.5\\)"],
    ["1939-1945", "1939–1945", "1939 - 1945"],
    ["-273", "−273"],
    ["1/2", "½", "\\frac{1}{2}", "1 / 2"],
    ["The Bee Gees", "bee-gees!", "**BEE_GEES**"],
    ["O'Neill", "O’Neill"],
    ["J.K. Rowling", "J. K. Rowling", "JK Rowling"],
    ["U.S.A.", "USA"],
    ["東京", "東京。", "「東京」"],
    ["Zürich", "Zu\u0308rich"],
    ["5 km", "5km"],
    ["A", "(a)", "A."],
    *[
        [text]
        for text in [
            "273",
            "1.2",
            "12",
            "12%",
            "102",
            "10²",
            "007",
            "7",
            "1:2",
            "1-2",
            "0.5",
            "5",
            "$5",
            "€5",
            "-x",
            "x",
            "x+y",
            "x-y",
            "x<y",
            "x>y",
        ]
    ],
    *[
        [text]
        for text in [
            "C",
            "C#",
            "C++",
            "O",
            "O-",
            "O+",
            "A*",
            "A+",
            "[0,1)",
            "(0,1)",
            "काम",
            "कम",
            "1.2.0",
            "1½",
            "11/2",
        ]
    ],
    ["Vitamin A"],
    ["Vitamin"],
]


def test_spellings_of_an_answer_are_equal_and_different_answers_are_not():
    forms = [{normal_form(text) for text in group} for group in SAME]
    assert [group for group in forms if len(group) > 1] == []
    assert sorted(set().union(*forms)) == sorted(form for (form,) in forms)


def read_in_every_way(text):
    assert read_number(text, 1, 7) is None or 1 <= read_number(text, 1, 7) <= 7
    assert read_choice(text, ["A", "yes"]) in ("A", "yes", None)
    assert len(read_text_answer(text) or "") <= 500
    assert isinstance(read_json(text), dict | None)
    assert isinstance(normal_form(final_part(text)), str)


def test_random_replies_give_a_value_in_range_or_none():
    pieces = [
        *"{}[]\"':,\\*<>%/.-− \n\x00\ud800İſ９²5A",
        "Rating: ",
        "<think>",
        "</think>",
        "ſix",
        "\\boxed{",
    ]
    pieces += ["Wait, no", " out of ", "yes", "0,", "<answer>", "</answer>", '{"answer":', "Final answer:"]
    generator = random.Random(1)
    for _ in range(3000):
        read_in_every_way("".join(generator.choices(pieces, k=generator.randrange(12))))


@pytest.mark.parametrize("piece", ["<a>", "\n", " ", "*", "5 ", "9", '{"a":', "\\boxed{", "a. ", ':"'])
def test_a_long_reply_of_anything_is_read(piece):
    read_in_every_way(piece * (30_000 // len(piece)))


def test_real_stated_percentages_are_read_as_their_source_read_them():
    rows = map(json.loads, shared("replies/gemma-formats.jsonl").read_bytes().splitlines())
    pairs = [
        (read_number(row["reply"].replace("Confidence", "Rating"), 0, 100), row["source_parsed_confidence"])
        for row in rows
        if "Confidence:" in row["reply"]
    ]
    assert sum(read is not None for read, _ in pairs) > 100
    assert [pair for pair in pairs if pair[0] not in (None, pair[1])] == []
