"""The other commands, as whole processes and as Python functions, on a study and on a far larger one."""

import json
from functools import partial

import fixtures
import workload
from measure import STUDYLEDGER, Row, expect, model_server, served, timed

from studyledger import analyses, ledger
from studyledger.analyses.power.simulation import simulate_plan
from studyledger.ledger import checkpoints
from studyledger.ledger.studies.peer_review.importing import import_observations
from studyledger.replay.peer_review.exporting import export_observations


def _scales(bench):
    return 1, 2 if bench.quick else 100


def _compare(bench, work, case):
    """`case(scale)` gives two functions: one runs the command, one calls Python and says if it worked."""
    small = None
    for scale in _scales(bench):
        command, function = case(scale)

        def call(function=function):
            seconds, worked = timed(function)
            expect(f"{work} worked", bool(worked), True)
            return seconds

        if not small:
            call()  # imports
        medians = bench.in_turn(lambda command=command: command().seconds, call)
        for i, how in enumerate(("command", "Python")):
            yield Row(f"{work}, {how}, {scale}×", medians[i], *(("1×", small[i]) if small else ()))
        small = medians


def _contagion(bench, scale):
    return fixtures.contagion(bench, (6 if bench.quick else 60) * scale)


def _on_both_studies(bench, name, function, *options):
    def case(study, scale):
        path = study(bench, scale)
        return partial(bench.cli, name, path, *options), partial(function, path)

    yield from _compare(bench, f"{name}, contagion", partial(case, _contagion))
    yield from _compare(bench, f"{name}, peer review", partial(case, fixtures.peer_review))


def append(bench):
    """The whole command, with objects piped in, beside `append_many` in a process that has its imports."""
    rows = [data for _, data, _ in workload.events(800 if bench.quick else 800_000)]
    (source := bench.fresh()).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    last, pipe = len(rows) + 1, 'cat "$0" | "$1" append "$2" note.added'

    def command():
        seconds = bench.run(
            "sh", "-c", pipe, source, STUDYLEDGER, path := bench.fresh(), says=str(last)
        ).seconds
        path.unlink()
        return seconds

    def function():
        with ledger.Ledger(path := bench.fresh()) as writer:
            seconds, receipt = timed(writer.append_many, (("note.added", row) for row in rows))
        expect("the last event", receipt.seq, last)
        path.unlink()
        return seconds

    ours, inside = bench.in_turn(command, function)
    yield Row(f"append, command, {len(rows):,} events", ours, "append_many", inside, at_most=1.5)


def status(bench):
    return _on_both_studies(bench, "status", lambda path: ledger.status(path).stage == "finished")


def audit(bench):
    return _on_both_studies(bench, "audit", lambda path: analyses.audit(path).ok)


def analyse(bench):
    return _on_both_studies(bench, "analyse", lambda path: analyses.analyse(path).headline(), "--files", ".")


def report(bench):
    def function(path):
        audit, result = analyses.write_report(path, bench.fresh(".html"))
        return audit.ok and result is not None

    return _on_both_studies(bench, "report", function, "-o", "report.html")


def releases(bench):
    """With --before: each release runs the study, and then analyses its own ledger."""
    questions = 6 if bench.quick else 6000
    programs = (STUDYLEDGER, bench.before) if bench.before else ()
    paths = {program: fixtures.contagion(bench, questions, program=program) for program in programs}
    for name in ("analyse", "report") if paths else ():
        ours, before = bench.in_turn(
            *(
                lambda words=(program, name, path): bench.run(*words).seconds
                for program, path in paths.items()
            )
        )
        yield Row(
            f"{name}, {questions * workload.CALLS_PER_QUESTION:,} calls", ours, "--before", before, faster=4
        )


def checkpoint(bench):
    checkpoints.keygen(bench.work / "lab")
    key = bench.work / "lab.key"

    def case(scale):
        path = _contagion(bench, scale)
        size = f"\n{ledger.verify(path).events}\n"
        command = partial(bench.cli, "checkpoint", path, "--key", key, says=size)
        return command, lambda: size in checkpoints.checkpoint(path, key)

    return _compare(bench, "checkpoint", case)


def prove(bench):
    def case(scale):
        path = _contagion(bench, scale)
        command = partial(bench.cli, "prove", path, 500, says='"proof"')
        return command, lambda: json.loads(checkpoints.prove(path, 500))["seq"] == 500

    return _compare(bench, "prove", case)


def export(bench):
    def case(scale):
        path = fixtures.peer_review(bench, scale)
        return (
            lambda: bench.cli("export", path, bench.fresh(".jsonl")),
            lambda: export_observations(path, bench.fresh(".jsonl")).reviews,
        )

    return _compare(bench, "export", case)


def import_(bench):
    def case(scale):
        path, file = fixtures.peer_review(bench, scale), bench.fresh(".csv")
        reviews, plan = export_observations(path, file).reviews, path.with_name("plan.toml")
        return (
            lambda: bench.cli("import", bench.fresh(".jsonl"), file, "--plan", plan),
            lambda: import_observations(bench.fresh(".jsonl"), file, plan).added == reviews,
        )

    return _compare(bench, "import", case)


def power(bench):
    """100 simulated studies for each case, a tenth of the default."""
    studies = 5 if bench.quick else 100

    def case(study, size, scale):
        plan = study(bench, 1).with_name("plan.toml")
        command = partial(bench.cli, "power", plan, "--studies", studies, "--size", size * scale)
        return command, lambda: simulate_plan(plan, studies=studies, sizes=[size * scale]).headline()

    yield from _compare(bench, "power, contagion", partial(case, _contagion, 60))
    yield from _compare(bench, "power, peer review", partial(case, fixtures.peer_review, 60))


def record(bench):
    """A script's instant calls, 16 at once: its whole process under `record`, or with `record_anthropic`."""
    with model_server() as address:
        for scale in _scales(bench):
            yield from _record(bench, address, questions=6 * scale)


def _record(bench, address, questions):
    calls = questions * workload.CALLS_PER_QUESTION

    def script(how):
        path = bench.fresh(".jsonl")
        under = (STUDYLEDGER, "record", path, "--") if how == "command" else ()
        record_to = path if how == "Python" else None
        side = bench.side("sdk_study", questions, record_to, gives=calls, under=under, address=address)
        served(address, calls)
        if how != "bare":
            expect("recorded calls", ledger.status(path).calls, calls)
        return side.seconds, side.whole

    bare, command, python = bench.in_turn(*(partial(script, how) for how in ("bare", "command", "Python")))
    yield Row(f"record, command, {calls:,} calls", command[1], "unrecorded", bare[1])
    yield Row(f"record, Python, {calls:,} calls", python[0], "unrecorded", bare[0])


ROWS = [append, status, audit, analyse, report, releases, checkpoint, prove, export, import_, power, record]
