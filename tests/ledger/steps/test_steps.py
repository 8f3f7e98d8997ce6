"""Nested lanes, work that is done once, phases, and long text."""

import asyncio
import random

import orjson
import pytest
from support import cli, events
from support.own_studies import write_study
from support.runs import BLOCK, Provider, rewrite, violations

from studyledger.analyses import audit
from studyledger.ledger import Plan, Size, Study, run_study, status
from studyledger.ledger.runner.shortening import Shortener
from studyledger.ledger.steps.texts import whole_request
from studyledger.replay import open_tables
from studyledger.schemas import RunStopped


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


def test_a_block_stops_the_lanes_of_a_nested_gather(tmp_path, ledger, provide):
    provider = provide(Provider(lambda step, n: BLOCK if step == "first" else None))
    trial = "await run.gather(run.ask('first', 'x'), run.gather(*(run.ask(f'{i}', 'x') for i in range(3))))"
    (plan := tmp_path / "plan.toml").write_text("[operations]\nconcurrency = 1")
    run_study(ledger, plan, study=(study := write_study(tmp_path, trial, n=1)))
    assert (provider.steps, len(events(ledger, "model.skipped"))) == (["first"], 3)
    assert audit(ledger, study=study).ok


def test_the_lanes_of_a_large_gather_start_only_as_calls_get_their_turn(tmp_path):
    class Many(Plan):
        def size(self):
            return Size(unit="gather", units=1, calls=100)

    held, most = set(), [0]

    async def protocol(run, plan):
        last_has_started = asyncio.Event()

        async def call(n):
            held.add(n)
            most[0] = max(most[0], len(held))
            await run.ask(str(n), "x")
            held.remove(n)

        async def last():
            last_has_started.set()

        most[0] = 0
        await run.unit("all", lambda: run.gather(last_has_started.wait(), *map(call, range(100)), last()))

    plan = Many(study="many", operations={"concurrency": 2})
    run_study(tmp_path / "a.jsonl", plan, study=Study("many", Many, protocol), sandbox=True)
    assert 2 <= most[0] <= 10


def test_work_is_done_once_and_read_back_ever_after(tmp_path, ledger):
    top = f"""
    def roll(n):
        with open({str(tmp_path / "done")!r}, "a") as file: file.write(str(n))
        return random.random()
    """
    trial = "await run.ask(f'a/{n}', str(await run.once(f'roll/{n}', roll, n, simulated=0.5)))"
    study = write_study(tmp_path, trial, top=top, n=3)
    run_study(ledger, study=study, sandbox=True)
    assert audit(ledger, study=study).ok
    assert sorted((tmp_path / "done").read_text()) == ["0", "1", "2"]
    logged = events(ledger)
    rewrite(ledger, logged[: events(ledger, "work.started")[0]["seq"]])
    run_study(ledger, study=study, sandbox=True)
    assert sorted((tmp_path / "done").read_text()) == ["0", "1", "1", "2", "2"]
    assert [event["data"]["cause"] for event in events(ledger, "unit.dropped")] == ["interrupted_work"]
    assert audit(ledger, study=study).ok


def test_phases_are_counted_apart(tmp_path, ledger):
    after = """
    async def judge(n):
        if n == 0: raise Dropped("unreadable")
    await run.each(range(plan.n), trial)
    await run.each({f'judge/{n}': n for n in range(plan.n)}, judge)
    """
    study = write_study(tmp_path, after=after, units="2 * self.n")
    with pytest.raises(RunStopped):
        run_study(ledger, study=study, sandbox=True, limit=2)
    assert "2 of 6 trials finished, 0 dropped; 0 of 6 judge units" in str(status(ledger))
    run_study(ledger, study=study, sandbox=True)
    summary = audit(ledger, study=study).summary
    assert (
        "n = 6 of 6 trials. Apart from these, 5 of 6 judge units finished. 1 judge unit (judge/0)" in summary
    )


WORDS = "def words(seed, size): return random.Random(seed).randbytes(size // 2).hex(' ', 4)[:size]"
CONVERSATION = """
messages = []
for turn in range(200):
    messages.append({"role": "user", "content": words(turn, 1000)})
    messages.append({"role": "assistant", "content": (await run.ask(f"turn/{turn}", messages)).text})
"""


def sent(ledger):
    with open_tables(ledger) as db:
        return {
            key: orjson.loads(body) for key, body in db.sql("SELECT key, request FROM model_calls").fetchall()
        }


def test_a_conversation_of_200_turns_takes_under_a_megabyte_also_across_a_resume(tmp_path, ledger, provide):
    provider = provide(Provider())
    study = write_study(tmp_path, CONVERSATION, top=WORDS, n=1, calls=200)
    run_study(ledger, study=study)
    rewrite(ledger, events(ledger)[:210])
    run_study(ledger, study=study)
    assert ledger.stat().st_size < 1_000_000
    assert sent(ledger) == {
        step: orjson.loads(r.body) for step, r in zip(provider.steps, provider.requests, strict=True)
    }
    assert audit(ledger, study=study).ok
    logged = events(ledger)
    [event for event in logged if event["data"].get("continues")][5]["data"]["continues"]["key"] = "turn/199"
    assert violations(audit(rewrite(ledger, logged), study=study)) == {"mismatch"}


def test_a_shared_document_is_stored_once_more_and_short_prompts_stay_inline(tmp_path, ledger):
    trial = (
        "await run.ask(f'a/{n}', f'Question {n}. {DOCUMENT} Answer {n}.')\nawait run.ask(f'b/{n}', 'Short')"
    )
    study = write_study(tmp_path, trial, top=f"{WORDS}\nDOCUMENT = words(1, 100_000)", n=30)
    with pytest.raises(RunStopped):
        run_study(ledger, study=study, sandbox=True, limit=5)
    run_study(ledger, study=study, sandbox=True)
    assert ledger.stat().st_size < 350_000
    assert ledger.read_bytes().count(b'"content":"Short"') == 30
    text = sent(ledger)["a/17"]["messages"][0]["content"]
    assert (text[:13], len(text), text[-11:]) == ("Question 17. ", 100_024, " Answer 17.")
    cli("audit", ledger, "--trust-code")
    logged = events(ledger)
    [stored] = [event["data"] for event in logged if event["type"] == "text.stored"]
    stored["text"] = stored["text"].replace("a", "b", 1)
    assert violations(audit(rewrite(ledger, logged), study=study)) == {"mismatch"}


@pytest.mark.parametrize("seed", range(20))
def test_any_shortened_request_gives_the_whole_one_back(seed):
    chance, texts, wholes = random.Random(seed), {}, {}
    pieces = [
        "lorem ipsum " * 2000,
        'é😀"\n' * 3000,
        chance.randbytes(9000).hex(),
        "⟦ab:1:2⟧",
        "x" * 5000,
        "Q",
    ]
    pieces += [chance.randbytes(7000).hex(" ", 3)]
    shortener, messages = Shortener(texts.__setitem__), []
    for key in map(str, range(25)):
        text = "".join(chance.choice(pieces)[chance.randrange(3) * 700 :] for _ in range(3))
        messages = [*messages[: chance.choice([0, 1, 99])], {"content": text}]
        wholes[key] = {"messages": messages, "system": chance.choice(pieces)}
        stored = shortener.shorten("unit", key, {"request": wholes[key]})
        assert whole_request(stored, texts.__getitem__, wholes.__getitem__) == wholes[key]


def test_a_document_with_brackets_like_those_of_a_reference_is_stored_once():
    shortener, document = Shortener(lambda id, text: None), "⟦e⟧ is " + random.Random(0).randbytes(9000).hex()
    stored = [shortener.shorten(key, key, {"request": {"system": document + key}}) for key in "abc"]
    assert len(stored[-1]["request"]["system"]) < 50
