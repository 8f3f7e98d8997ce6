import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.review_support import scores

from studyledger.ledger.log.values import check_exact
from studyledger.ledger.studies.peer_review.prompt import read_final_review, read_review
from studyledger.ledger.studies.peer_review.wire import Unreadable, read_licence
from studyledger.schemas.peer_review.plan import PeerReviewPlan

RATINGS = [
    {"review": 2, "correctness": 1, "thoroughness": 2},
    {"review": 1, "correctness": 5, "thoroughness": 4},
]
GOOD = json.dumps({"text": 'Sound.\n\nSee {x} "y".', "scores": scores(6, 5, 7, 10), "ratings": RATINGS})
EXAMPLES = 10_000 if os.environ.get("STUDYLEDGER_LONG") else 200


@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        f"Here is my review:\n```json\n{GOOD}\n```\nThank you.",
        GOOD.replace("\\n", "\n"),
        GOOD.replace('"clarity": 7', '"clarity": 7.0'),
    ],
)
def test_a_review_is_read_from_a_fence_or_with_raw_line_breaks_and_ratings_follow_their_numbers(reply):
    review = read_review(reply, 2)
    assert (review.scores.model_dump(), review.text) == (scores(6, 5, 7, 10), 'Sound.\n\nSee {x} "y".')
    assert review.ratings == [{"correctness": 5, "thoroughness": 4}, {"correctness": 1, "thoroughness": 2}]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        *(
            ('"clarity": 7', f'"clarity": {bad}', "scores.clarity")
            for bad in (0, 11, 7.5, '"7"', "true", "null")
        ),
        ('"clarity": 7, ', "", "scores.clarity"),
        ('"clarity": 7', '"clarity": NaN', "JSON"),
        ('"clarity": 7', '"clarity": 7, "clarity": 2', "JSON"),
        ('"clarity": 7', f'"clarity": {"9" * 5000}', "JSON"),
        ('"correctness": 5', '"correctness": 6', "ratings.1.correctness"),
        ('"review": 2', '"review": 1', "each of the 2"),
        ('"review": 2', '"review": 3', "each of the 2"),
        ('"ratings"', '"other"', "each of the 2"),
        ('"text": "', '"text": " ", "other": "', "text"),
        ("Sound", "\\ud800", "JSON"),
        ("Sound", "\ud800", "JSON"),
        (GOOD, GOOD + GOOD, "JSON"),
        (GOOD, GOOD[:-20], "JSON"),
        (GOOD, "", "JSON"),
        (GOOD, '{"a":' * 100_000 + "}", "JSON"),
        (GOOD, '{"' + '\\"' * 1_000_000 + "}", "JSON"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_invalid_reply_is_refused_and_nothing_is_clamped_or_invented(old, new, named):
    with pytest.raises(Unreadable, match=named):
        read_review(GOOD.replace(old, new), 2)


DRAFT = GOOD.replace('"novelty": 6', '"novelty": 1')
QUOTING = GOOD.replace("Sound.", "It strips <think>x</think> spans.")


@pytest.mark.parametrize(
    ("reply", "final"),
    [
        (GOOD, GOOD),
        (f"<think>Perhaps {DRAFT}</think>\n```json\n{GOOD}\n```", GOOD),
        (f"Perhaps {DRAFT}</think>{GOOD}", GOOD),
        (f"<scratchpad>Be fair.</scratchpad>\n<review>\n{GOOD}\n</review>", GOOD),
        (f"Here it is: {QUOTING}", QUOTING),
        (f"<think>Be fair.</think>{QUOTING}", QUOTING),
        (f"<think>{DRAFT}</think>I would rather not say.", None),
        (f"<thinking>{DRAFT}", None),
        (f"<think>{DRAFT}</think>{QUOTING}", None),
        ("No.", None),
    ],
)
def test_a_draft_in_the_reasoning_is_never_the_review_and_no_word_of_a_review_is_lost(reply, final):
    if final:
        assert read_final_review(reply, 2) == read_review(final, 2)
    else:
        with pytest.raises(Unreadable):
            read_final_review(reply, 2)


def test_an_empty_context_needs_no_ratings():
    assert read_review(json.dumps({"text": "Fine.", "scores": scores(5)}), 0).ratings == []


TEXT = st.text(st.characters() | st.sampled_from('\ud800{}"\\'), max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("id") | TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=EXAMPLES)
@given(st.integers(0, len(GOOD)), st.integers(0, 10), TEXT)
def test_no_damage_to_a_reply_raises_anything_else(start, length, inserted):
    try:
        review = read_review(GOOD[:start] + inserted + GOOD[start + length :], 2)
    except Unreadable as problem:
        check_exact(str(problem))
    else:
        check_exact(review.text)
        assert all(1 <= score <= 10 for _, score in review.scores)


def good_licence():
    shown = {"id": "r", "rank": 1, "text": "Fine.", "scores": scores(5)}
    paper = {"id": "p", "title": "T", "text": "Text.", "authors": ["a"]}
    return {"id": "l", "paper": paper, "review_context": [shown]}


def values_of(licence):
    read = read_licence(PeerReviewPlan().platform, "", "reference", licence)
    [shown] = read.context or [None]
    context = shown and [shown.id, shown.text, shown.review.rank, shown.review.scores.model_dump()]
    return [read.id, read.paper, read.title, read.text, read.authors, context]


@settings(max_examples=EXAMPLES)
@given(st.data(), JSON)
def test_a_licence_with_any_value_in_any_field_is_refused_by_that_name_or_can_be_logged(data, value):
    licence = good_licence()
    assert values_of(licence) == ["l", "p", "T", "Text.", ["a"], ["r", "Fine.", 1, scores(5)]]
    [shown] = licence["review_context"]
    place = data.draw(st.sampled_from([licence, licence["paper"], shown, shown["scores"]]))
    place[name := data.draw(st.sampled_from(list(place)))] = value
    try:
        check_exact(values_of(licence))
    except Unreadable as problem:
        assert name in str(problem)
