"""What the rehearsal, and the care over the first real units, catch before the money is gone."""

import pytest
from support import events
from support.own_studies import write_study
from support.runs import Provider, message

from studyledger.analyses import analyse, audit
from studyledger.ledger import Plan, Size, Study, run_study
from studyledger.schemas import InputError, RunStopped

ASK = "await run.ask(f'a/{n}', 'x')"
TWO_PHASES = """
async def judge(n):
    await run.ask(f'b/{{n}}', {})
await run.each(range(plan.n), trial)
await run.each({{f'judge/{{n}}': n for n in range(plan.n)}}, judge)
"""
NESTED = """
async def inner(name):
    await run.ask(name, {})
await run.each([f'{{n}}/{{m}}' for m in range(3)], inner)
"""
UNREPEATABLE = {
    "random in a second phase": {"trial": ASK, "after": TWO_PHASES.format("str(random.random())"), "n": 150},
    "random under a nested each": {"trial": NESTED.format("str(random.random())"), "n": 30},
    "a joined set": {"trial": "await run.ask(f'a/{n}', ' '.join({f'word{i}' for i in range(20)}))"},
    "a shared list": {
        "top": "seen = []",
        "trial": "seen.append(n)\nawait run.ask(f'a/{n}', str(len(seen)))",
        "n": 70,
    },
    "a shared table that a resume would lack": {
        "trial": f"{ASK}\nseen[n] = 1",
        "after": "seen = {}" + TWO_PHASES.format("str(sorted(seen))"),
    },
}


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.mark.parametrize("name", UNREPEATABLE)
def test_a_study_that_would_fail_its_audit_is_refused_before_any_call(tmp_path, ledger, provide, name):
    provider = provide(Provider())
    with pytest.raises(InputError, match="not deterministic"):
        run_study(ledger, study=write_study(tmp_path, **UNREPEATABLE[name]))
    assert not (provider.steps or ledger.exists())


def test_chance_on_a_path_that_only_real_replies_take_pauses_the_run_early(tmp_path, ledger, provide):
    provider = provide(Provider())
    trial = f"if 'Paris' in ({ASK}).text: await run.ask(f'b/{{n}}', str(random.random()))"
    with pytest.raises(RunStopped, match="first real units cannot be repeated"):
        run_study(ledger, study=write_study(tmp_path, trial, n=300))
    assert len(provider.steps) < 100


@pytest.mark.parametrize(("reply", "calls"), [('{"score": 3}', 6), ("Three", 1)])
def test_a_study_that_cannot_read_the_stand_in_runs_its_first_unit_alone(
    tmp_path, ledger, provide, reply, calls
):
    provider, said = provide(Provider(lambda step, n: message(reply))), []
    study = write_study(tmp_path, f"return json.loads(({ASK}).text)['score']")
    if calls == 1:
        with pytest.raises(RunStopped, match="JSONDecodeError"):
            run_study(ledger, study=study, say=said.append)
    else:
        run_study(ledger, study=study, say=said.append)
        assert events(ledger, "unit.finished")[0]["seq"] < events(ledger, "model.requested")[1]["seq"]
    assert len(provider.steps) == calls
    assert any("first real unit will run alone" in line for line in said)


@pytest.mark.parametrize(
    ("rest", "says"),
    [
        ("TABLES = 'CREATE VIEW v AS SELECT nothing FROM events'", "TABLES failed"),
        ("def analyse(db, plan): return db.sql('FROM absent')", "The analysis in .* raised"),
    ],
)
def test_with_its_own_replies_a_study_has_its_tables_and_analysis_tried(tmp_path, ledger, rest, says):
    top = f"def simulate(call): return json.dumps({{'score': call.random.randint(1, 5)}})\n{rest}"
    with pytest.raises(InputError, match=says):
        run_study(
            ledger, study=write_study(tmp_path, f"return json.loads(({ASK}).text)", top=top), sandbox=True
        )
    assert not ledger.exists()


def test_a_pilot_of_a_nested_study_runs_that_many_units_that_make_calls(tmp_path, ledger):
    study = write_study(tmp_path, NESTED.format("'x'"), n=20, units="4 * self.n")
    for limit in (5, 5, 12):
        with pytest.raises(RunStopped, match="limit"):
            run_study(ledger, study=study, sandbox=True, limit=limit)
        assert len(events(ledger, "model.responded")) == limit
    run_study(ledger, study=study, sandbox=True)
    found = audit(ledger, study=study)
    assert (found.ok, found.realized) == (True, 20)


def test_a_study_from_a_notebook_cell_runs_only_against_the_sandbox(ledger):
    from studyledger.analyses import summary

    class Tiny(Plan):
        models: list[str] = ["a name of the user's own"]  # noqa: RUF012

        def size(self):
            return Size(units=2, calls=2)

    async def protocol(run, plan):
        async def trial(n):
            await run.log("answer.recorded", f"{n}", text=(await run.ask(f"{n}", plan.models[0])).text)

        await run.each(range(2), trial)

    def count(db, plan):
        return summary(
            db,
            str(
                db.sql(
                    "FROM events SELECT count(*) WHERE data->>'text' = 'Hi' AND type LIKE 'a%'"
                ).fetchall()[0]
            ),
        )

    study = Study("tiny", Tiny, protocol, simulate=lambda call: "Hi", analyse=count)
    with pytest.raises(InputError, match="only with sandbox"):
        run_study(ledger, study=study)
    run_study(ledger, study=study, sandbox=True)
    result = analyse(ledger, study=study)
    assert (result.sound, result.simulated, result.headline()) == (True, True, "(2,)")
