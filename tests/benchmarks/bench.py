"""Time studyledger on made-up data, on Linux, and print one table of medians.

The status is 1 if a side failed or gave a wrong result. A missed target only shows in the table.
"""

import argparse
import os
import platform
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import commands
import growth
import limits
import peers
import small
import viewer
from measure import HERE, PATIENCE_SECONDS, ROUNDS, Bench, Broken

SECTIONS = {
    "peers": peers,
    "small": small,
    "growth": growth,
    "commands": commands,
    "viewer": viewer,
    "limits": limits,
}
LAYOUT = "{:<14} {:<46} {:>9}  {:<21} {:>9} {:>4} {:>15} {:>16}  {}"


def name_of(row):
    return row.__name__.strip("_").replace("_", "-")


ROWS = {name_of(row): row for section in SECTIONS.values() for row in section.ROWS}
NAMES = {name: [name_of(row) for row in section.ROWS] for name, section in SECTIONS.items()}


def figure(value, unit):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(name, row, bench):
    theirs = ratio = target = ""
    met = None
    if row.theirs is not None:
        theirs, ratio = figure(row.theirs, row.unit), f"{row.ours / row.theirs:.2f}× as much"
    if row.faster:
        ratio, target = f"{row.theirs / row.ours:.2f}× as fast", f"≥ {row.faster:g}× as fast"
        met = row.theirs / row.ours >= row.faster
    elif row.at_most:
        target = f"≤ {row.at_most:g}× as much" if theirs else f"≤ {figure(row.at_most, row.unit)}"
        met = row.ours <= row.at_most * (row.theirs or 1)
    verdict = "" if met is None or bench.quick else "met" if met else "MISSED"
    cells = figure(row.ours, row.unit), row.beside, theirs, len(bench.last_rounds), ratio, target, verdict
    return LAYOUT.format(name, row.work, *cells).rstrip()


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((each.split(": ")[1] for each in lines if each.startswith("model name")), platform.machine())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{cpu}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f}"
    )


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{section}: {' '.join(rows)}" for section, rows in NAMES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("names", nargs="*", default=["peers", "small"], help="sections or rows; default: peers small")
    option("--quick", action="store_true", help="one round on small inputs, to see that the rows work")
    option("--rounds", type=int, help=f"default: {ROUNDS}, or fewer once they take {PATIENCE_SECONDS} s")
    option(
        "--scratch", type=Path, help="keep fixtures here, on the disk to measure; default: a temporary folder"
    )
    option(
        "--sizes", type=lambda text: [int(n) for n in text.split(",")], help="for growth, as 10000,1000000"
    )
    option("--peers", type=Path, default=HERE.parents[1] / ".venv-bench", help="the peers' environment")
    option("--before", type=Path, help="the studyledger command of an earlier release, for the row releases")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in ROWS and name not in NAMES]:
        parser.error(f"{unknown[0]} is no section or row; --help lists them")
    return given


def main():
    given, failed = arguments(), False
    names = [row for name in given.names for row in NAMES.get(name, [name])]
    sizes = given.sizes or ([1000, 10_000] if given.quick else [10_000, 1_000_000, 10_000_000])
    python, rounds = given.peers.absolute() / "bin/python", given.rounds or (1 if given.quick else None)
    print(hardware() + (". QUICK: these figures say nothing of the targets." if given.quick else ""))
    print(LAYOUT.format("Row", "Work", "Ours", "Beside", "Theirs", "Runs", "Ratio", "Target", "").rstrip())
    with TemporaryDirectory() as temporary:
        os.environ["STUDYLEDGER_HOME"] = str(Path(temporary, "home"))
        scratch = (given.scratch or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        for name in names:
            with TemporaryDirectory(dir=scratch) as work:
                bench = Bench(
                    scratch,
                    Path(work),
                    python,
                    given.quick,
                    rounds,
                    sizes,
                    given.before and given.before.absolute(),
                )
                try:
                    for row in ROWS[name](bench):
                        print(line(name, row, bench), flush=True)
                except (Broken, OSError) as error:
                    failed = True
                    print(f"{name:<14} BROKEN: {error}", flush=True)
    print()
    for name, section in SECTIONS.items():
        rows = [row for row in NAMES[name] if row in names]
        for label, text in [(name, rows and section.__doc__), *((row, ROWS[row].__doc__) for row in rows)]:
            if text:
                print(textwrap.fill(f"{label}: {' '.join(text.split())}", 150, subsequent_indent="  "))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
