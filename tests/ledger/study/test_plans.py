import pytest
from support.runs import small_plan

from studyledger.ledger.study.plans import read_plan, write_plan
from studyledger.schemas import InputError


def test_a_written_plan_reads_back_equal_however_it_is_saved(tmp_path):
    prompts = {"first": 'Say "\\" and """ é\n$question\t\x1b"', "later": "\n$question\r\n$answers"}
    path = small_plan(tmp_path, prompts=prompts, agent_models=[{"name": "m"}] * 3, sandbox={"block": ["q1"]})
    _, plan = read_plan(path)
    assert (plan.prompts.first, plan.prompts.later) == tuple(prompts.values())
    assert (plan.agent_models[2].name, plan.sandbox.block) == ("m", ("q1",))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_plan(path)[1] == plan
    with pytest.raises(InputError, match="exists already"):
        write_plan(path, plan, "")


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("agents = 3", "agnets = 3", "agnets: unknown key. The nearest valid one is agents"),
        ("agents = 3", "Temperature = 1", "The nearest valid one is model.temperature"),
        ("resamples =", "resample =", "The nearest valid one is analysis.resamples"),
        ("agents = 3", "agents = 0", "agents: Input should be greater than or equal to 1"),
        ("agents = 3", "agents = 1", r"exposure \(2\) is more than agents"),
        ("agents = 3", "agents = ", "not valid TOML.*line"),
        ("temperature = 0.7", "temperature = nan", "model.temperature"),
        ("seed = 20260704", f"seed = {10**30}", "seed"),
        ('"contagion"', '"contagon"', "not a built-in study"),
        (
            "# base_url =",
            'base_url = "http://me:key@127.0.0.1"',
            "model.base_url: an address holds no user",
        ),
        ("agents = 3", "#" * 2**20, "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, says):
    path = small_plan(tmp_path)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=says):
        read_plan(path)
