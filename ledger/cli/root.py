"""The root command. It loads only the command that was asked for, and turns errors into statuses."""

import io
import os
import sys
from functools import cached_property
from importlib.metadata import EntryPoints, distribution

import click

from ...schemas.errors import StudyLedgerError
from ..runner.collector import collecting_rarely
from .terminal import notice


class _Root(click.Group):
    @cached_property
    def _entry_points(self) -> EntryPoints:
        return distribution("studyledger").entry_points.select(group="studyledger.commands")

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click's own status, 1, would say that a check failed.
            ctx.exit(3 if ctx.invoked_subcommand == "run" else 130)
        except BrokenPipeError:  # as in `| head`. Python would fail again when it flushes at its exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except click.NoSuchCommand as error:  # click suggests only among the commands that it has loaded.
            if error.ctx is not ctx:
                raise
            raise click.NoSuchCommand(error.command_name, None, self.list_commands(ctx), ctx) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._entry_points.names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._entry_points[cmd_name].load() if cmd_name in self._entry_points.names else None


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="studyledger")
def root() -> None:
    """Run pre-registered experiments on language models from a log that anyone can audit.

    \b
    Example:
      studyledger demo
    """


@collecting_rarely()
def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # What its encoding lacks is spelled out, as on stderr.
        sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportUnknownMemberType]
    try:
        root(prog_name="studyledger")
    except StudyLedgerError as error:
        notice(f"studyledger: {error}")
        sys.exit(error.status)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        notice(f"studyledger: {where}{error.strerror or error}")
        sys.exit(2)
    except Exception as error:
        from ..steps.signals import explain, place_in_a_study

        # By name, since most commands never import DuckDB.
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryException":
            notice(
                "studyledger: there is not enough memory for this. Free some, or raise the process's limit."
            )
        elif place_in_a_study(error):
            notice(f"studyledger: the study raised {explain(error)}")
        else:
            raise
        sys.exit(2)
