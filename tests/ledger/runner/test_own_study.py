"""A study in a user's own file."""

import asyncio
import textwrap

import pytest
from support import cli, events
from support.runs import BLOCK, Provider, error, rewrite, small_plan, violations, wait_until

from studyledger.analyses import analyse, audit
from studyledger.ledger import run_study, status
from studyledger.schemas import InputError, RunStopped

HEAD = """
import asyncio, random
from studyledger.ledger import Blocked, Dropped, Plan, Size, Study

class Small(Plan):
    def size(self):
        return Size(units=3, calls=20)

async def protocol(run, plan):
    async def trial(n):
{}
    results = await run.each(range(3), trial)
    await run.log("all.done", "done", results=results)

study = Study("small", Small, protocol)
"""


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "study.jsonl"


def study_file(folder, trial):
    path = folder / "small.py"
    path.write_text(HEAD.format(textwrap.indent(textwrap.dedent(trial), " " * 8)))
    return path


@pytest.mark.parametrize("kind", ["study", "peer-review"])
@pytest.mark.parametrize("content", [b"", b"mine"])
def test_init_replaces_no_file(tmp_path, kind, content):
    (file := tmp_path / "taken").write_bytes(content)
    assert "exists already" in cli("init", kind, file, status=2).stderr
    assert file.read_bytes() == content


def test_an_amendment_of_a_key_that_the_plan_lacks_is_a_violation_even_without_the_file(tmp_path, ledger):
    run_study(ledger, study=study_file(tmp_path, "await run.ask(f'a/{n}', 'x')"), sandbox=True)
    logged = events(ledger)
    data = {"reason": "r", "changes": [{"key": "extra", "old": 1, "new": 2}]}
    data |= {name: logged[1]["data"][name] for name in ("study_sha256", "main", "files")}
    rewrite(ledger, [*logged, {**logged[-1], "type": "study.amended", "data": data}])
    assert violations(audit(ledger)) == {"amendment"}


@pytest.mark.parametrize(
    ("trial", "says"),
    [
        ("await run.ask(f'a/{n}', str(random.random()))", "not deterministic"),
        ("await run.ask(f'a/{n}', str(random.random() < 1))", "the module `random`"),
        ("await run.ask(f'a/{n}', random.SystemRandom().choice('ab'))", "not deterministic"),
        ("await run.ask('a', 'x')", "'a' is used for two steps"),
        ("run.log('x.y', f'{n}')", r"'Run.log' was never awaited \(small.py, line 11\)"),
        ("await run.ask(f'a/{n}', 'x', model='claude-opus-5')", "not in the plan"),
        ("await run.ask(f'a/{n}', 'x', model=type(plan.model)(name='other'))", "not in the plan"),
        ("await run.log('x.y', f'{n}', _unit='mine')", "belong to studyledger"),
        (
            "await run.ask(f'a/{n}', 'x', model=plan.model.model_copy(update={'temperature': 0.1}))",
            "not in the plan",
        ),
        ("await asyncio.wait_for(run.ask(f'a/{n}', 'x'), 1e-6)", "was cancelled"),
        ("await run.log('model.responded', 'a')", "belongs to studyledger"),
        ("await run.log('x.y', 'a', score=float('nan'))", "score"),
        ("1 / 0", r"ZeroDivisionError: division by zero \(small.py, line 11\)"),
        ("def", "cannot be loaded: SyntaxError"),
    ],
)
def test_a_faulty_study_is_caught_before_anything_is_registered(tmp_path, ledger, provide, trial, says):
    provider = provide(Provider())
    with pytest.raises(InputError, match=says):
        run_study(ledger, study=study_file(tmp_path, trial))
    assert not ledger.exists()
    assert not provider.steps


def test_results_of_units_come_back_the_same_after_a_resume(tmp_path, ledger):
    study = study_file(tmp_path, "if n == 1: raise Dropped('too_short')\nreturn (n, 'x')")
    with pytest.raises(RunStopped):
        run_study(ledger, study=study, sandbox=True, limit=2)
    run_study(ledger, study=study, sandbox=True)
    assert events(ledger, "all.done")[0]["data"]["results"] == [[0, "x"], None, [2, "x"]]
    assert (audit(ledger, study=study).ok, audit(ledger).realized) == (True, 2)


def test_a_step_outside_any_unit_is_not_paid_for_again(tmp_path, ledger, provide):
    provider, study = provide(Provider()), study_file(tmp_path, "await run.ask(f'a/{n}', 'x')")
    study.write_text(
        study.read_text().replace("    results =", "    await run.ask('first', 'x')\n    results =")
    )
    with pytest.raises(RunStopped):
        run_study(ledger, study=study, limit=2)
    run_study(ledger, study=study)
    assert sorted(provider.steps) == ["a/0", "a/1", "a/2", "first"]


def test_lanes_that_asyncio_gather_leaves_behind_are_logged_and_audited(tmp_path, ledger, provide):
    provide(Provider(lambda step, n: BLOCK if step == "1/0/first" else None))
    trial = """
        async def lane(i):
            await run.ask(f"{n}/{i}/first", "x")
            await run.ask(f"{n}/{i}/second", "x")
        await asyncio.gather(lane(0), lane(1))
    """
    run_study(ledger, study=(study := study_file(tmp_path, trial)))
    assert len(events(ledger, "model.responded")) == 10
    assert (audit(ledger, study=study).ok, audit(ledger).realized) == (True, 2)


def test_a_halt_that_the_study_swallows_ends_no_unit(tmp_path, ledger, provide):
    provider = provide(Provider(lambda step, n: error(401) if step == "1/0" else None))
    trial = """
        replies = await asyncio.gather(*(run.ask(f"{n}/{i}", "x") for i in range(2)), return_exceptions=True)
        await run.log("trial.scored", f"{n}", good=sum(hasattr(reply, "text") for reply in replies))
    """
    with pytest.raises(RunStopped):
        run_study(ledger, study=(study := study_file(tmp_path, trial)))
    provider.script = lambda step, n: None
    run_study(ledger, study=study)
    assert [event["data"]["good"] for event in events(ledger, "trial.scored")] == [2, 2, 2]
    assert audit(ledger, study=study).ok


def test_the_block_that_drops_a_unit_does_not_depend_on_timing(tmp_path, ledger, provide):
    def script(step, n):
        if step == "1/0":
            wait_until(lambda: b'"model.blocked"' in ledger.read_bytes())
        return BLOCK if step.startswith("1/") else None

    provide(Provider(script))
    study = study_file(tmp_path, "await asyncio.gather(*(run.ask(f'{n}/{i}', 'x') for i in range(2)))")
    run_study(ledger, study=study)
    assert violations(audit(ledger, study=study)) == set()


def test_numpy_numbers_are_logged_as_numbers(tmp_path, ledger):
    trial = "import numpy\nawait run.log('x.y', f'{n}', mean=numpy.mean([1, 2]))\nreturn numpy.int64(n)"
    run_study(ledger, study=(study := study_file(tmp_path, trial)), sandbox=True)
    assert (events(ledger, "x.y")[0]["data"]["mean"], audit(ledger, study=study).ok) == (1.5, True)


ONLY_FOR_REAL = "if 'Paris' in (await run.ask(f'a/{n}', 'x')).text: "
"""The stand-in never says Paris, so the rehearsal does not take this path."""


def test_a_wrong_step_after_the_rehearsal_names_its_line_and_the_way_on(tmp_path, ledger, provide):
    provide(Provider())
    study = study_file(tmp_path, ONLY_FOR_REAL + "await run.log('x.y', 'same')")
    with pytest.raises(RunStopped, match=r"used for two steps.*line 11.*--amend"):
        run_study(ledger, study=study)
    assert "--amend" in status(ledger).next
    with pytest.raises(InputError, match="for two steps"):
        run_study(ledger, study=study)


@pytest.mark.parametrize("units", [2, 5])
def test_another_number_of_units_than_planned_is_disclosed(tmp_path, ledger, units):
    study = study_file(tmp_path, "pass")
    study.write_text(study.read_text().replace("range(3)", f"range({units})"))
    run_study(ledger, study=study, sandbox=True)
    found = audit(ledger, study=study)
    assert [d.text for d in found.deviations] == [
        f"The study finished with {units} units, where its plan gives 3."
    ]
    assert "No deviation" not in found.disclosure


def test_a_second_model_is_priced_and_keeps_the_defaults_of_its_field(tmp_path, ledger):
    study = study_file(tmp_path, "await run.ask(f'a/{n}', 'x', model=plan.judge)")
    judge = "    judge: Model = Model(name='judge', input_usd_per_million=100, output_usd_per_million=0)"
    study.write_text(
        study.read_text().replace("Plan, S", "Model, Plan, S").replace("(Plan):", f"(Plan):\n{judge}")
    )
    (plan := tmp_path / "plan.toml").write_text("[judge]\nmax_tokens = 9")
    run_study(ledger, plan, study=study, sandbox=True, say=(said := []).append)
    request = events(ledger, "model.requested")[0]["data"]["request"]
    assert (request["model"], request["max_tokens"]) == ("judge", 9)
    assert "Worst-case cost $4.00" in said[0]
    assert not any("Warning" in line for line in said)


def test_scores_slipped_in_before_the_registration_are_a_violation(tmp_path, ledger):
    run_study(ledger, study=(study := study_file(tmp_path, "await run.log('x.y', f'{n}')")), sandbox=True)
    logged = events(ledger)
    logged.insert(1, {**events(ledger, "x.y")[0], "key": None})
    assert violations(audit(rewrite(ledger, logged), study=study)) == {"unaccounted_event"}


def test_a_mended_study_goes_on_only_on_the_record_and_only_if_it_fits_the_log(tmp_path, ledger, provide):
    provide(Provider())
    ask = "await run.ask(f'a/{n}', 'x')"
    with pytest.raises(RunStopped, match="ZeroDivisionError"):
        run_study(ledger, study=(study := study_file(tmp_path, ONLY_FOR_REAL + "1 / (n - 2)")))
    assert audit(ledger, study=study).ok
    study_file(tmp_path, ask.replace("'x'", "'y'"))
    assert "study_file" in violations(audit(ledger, study=study))
    with pytest.raises(InputError, match="study file differs"):
        run_study(ledger, study=study)
    for unfit, says in [
        (ask.replace("'x'", "'y'"), "the study gives"),
        ("pass", "does not give"),
        (f"{ask}; await run.ask(f'b/{{n}}', 'x')", "not in the log"),
    ]:
        with pytest.raises(InputError, match=says):
            run_study(ledger, study=study_file(tmp_path, unfit), amend="Another design")
    assert not events(ledger, "study.amended")
    run_study(ledger, study=study_file(tmp_path, ask), amend="A division by zero")
    assert len(events(ledger, "model.requested")) == 3
    assert audit(ledger, study=study).ok


def test_a_ledger_never_causes_an_import(tmp_path, ledger):
    study = study_file(tmp_path, "pass")
    study.write_text(study.read_text() + f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    run_study(ledger, study=study, sandbox=True)
    (tmp_path / "ran").unlink()
    printed = cli("audit", ledger, cwd=tmp_path, status=4).stdout
    assert printed.startswith("Audit passed in part")
    assert "NOT CHECKED: re-execution" in printed
    assert "--study" in cli("analyse", ledger, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "ran").exists()


def test_a_built_in_study_needs_no_privilege(tmp_path, ledger):
    (study := tmp_path / "copy.py").write_text(
        textwrap.dedent("""
        from dataclasses import replace
        from importlib.resources import files
        from studyledger.analyses.contagion.analysis import analyse
        from studyledger.ledger.studies.contagion.protocol import study
        study = replace(study, name="copy")
        TABLES = (files("studyledger.replay") / "contagion" / "tables.sql").read_text()
        """)
    )
    run_study(ledger, small_plan(tmp_path, n=8, study="copy"), study=study, sandbox=True)
    run_study(built_in := tmp_path / "built-in.jsonl", small_plan(tmp_path, n=8), sandbox=True)
    assert analyse(ledger, study=study).primary == analyse(built_in).primary


def test_a_run_and_an_audit_work_inside_a_notebooks_loop(tmp_path, ledger):
    async def cell():
        run_study(ledger, small_plan(tmp_path), sandbox=True)
        return audit(ledger).ok

    assert asyncio.run(cell())
