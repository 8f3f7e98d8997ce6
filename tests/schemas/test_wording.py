import pytest

from studyledger.schemas.wording import counted


@pytest.mark.parametrize(
    ("one", "several"),
    [
        ("trial", "trials"),
        ("city", "cities"),
        ("essay", "essays"),
        ("match", "matches"),
        ("epoch", "epochs"),
        ("class", "classes"),
        ("hypothesis", "hypotheses"),
    ],
)
def test_a_unit_is_counted_in_english(one, several):
    assert (counted(1, one), counted(1200, one)) == (f"1 {one}", f"1,200 {several}")
