"""The write side: the log, runs, the built-in studies and the sandbox. These names are what a study uses."""

from typing import TYPE_CHECKING

from ..schemas.lazy import exports

if TYPE_CHECKING:
    from ..schemas.description import Description as Description
    from ..schemas.events import EventData as EventData
    from ..schemas.messages import ToolCall as ToolCall
    from ..schemas.messages import document as document
    from ..schemas.messages import image as image
    from ..schemas.models import Model as Model
    from ..schemas.plan import Items as Items
    from ..schemas.plan import Plan as Plan
    from ..schemas.plan import Size as Size
    from .checkpoints import checkpoint as checkpoint
    from .log.format import Event as Event
    from .log.values import check_exact as check_exact
    from .log.values import read_exact as read_exact
    from .log.verify import verify as verify
    from .log.writer import Ledger as Ledger
    from .models.calls import Reply as Reply
    from .models.received import body_of as body_of
    from .reading.normal import normal_form as normal_form
    from .reading.reasoning import without_reasoning as without_reasoning
    from .reading.statements import final_part as final_part
    from .reading.statements import read_json as read_json
    from .reading.statements import split_at_last_word as split_at_last_word
    from .reading.values import read_choice as read_choice
    from .reading.values import read_number as read_number
    from .reading.values import read_text_answer as read_text_answer
    from .record.clients import record_anthropic as record_anthropic
    from .record.clients import record_httpx as record_httpx
    from .runner.endings import drop_units as drop_units
    from .runner.importing import import_events as import_events
    from .runner.runs import run_study as run_study
    from .runner.runs import stop_study as stop_study
    from .runner.status import status as status
    from .sandbox.examples import example_of as example_of
    from .sandbox.model import StandIn as StandIn
    from .sandbox.replies import SimulatedCall as SimulatedCall
    from .sandbox.replies import SimulatedReply as SimulatedReply
    from .sandbox.server import Handler as Handler
    from .sandbox.server import Request as Request
    from .sandbox.server import Response as Response
    from .steps.assignment import assign as assign
    from .steps.draws import draw as draw
    from .steps.http import Exchange as Exchange
    from .steps.http import Service as Service
    from .steps.run import Run as Run
    from .steps.run import Task as Task
    from .steps.signals import Blocked as Blocked
    from .steps.signals import Dropped as Dropped
    from .steps.signals import Interrupted as Interrupted
    from .study.definition import Study as Study
    from .study.rows import Row as Row
    from .study.rows import read_json_lines as read_json_lines
    from .study.rows import read_rows as read_rows
    from .study.rows import unguard as unguard
    from .study.unpacking import unpack as unpack

_NAMES = {
    "..schemas.description": ["Description"],
    "..schemas.events": ["EventData"],
    "..schemas.messages": ["ToolCall", "document", "image"],
    "..schemas.models": ["Model"],
    "..schemas.plan": ["Items", "Plan", "Size"],
    ".checkpoints": ["checkpoint"],
    ".log.format": ["Event"],
    ".log.values": ["check_exact", "read_exact"],
    ".log.verify": ["verify"],
    ".log.writer": ["Ledger"],
    ".models.calls": ["Reply"],
    ".models.received": ["body_of"],
    ".reading.normal": ["normal_form"],
    ".reading.reasoning": ["without_reasoning"],
    ".reading.statements": ["final_part", "read_json", "split_at_last_word"],
    ".reading.values": ["read_choice", "read_number", "read_text_answer"],
    ".record.clients": ["record_anthropic", "record_httpx"],
    ".runner.importing": ["import_events"],
    ".runner.endings": ["drop_units"],
    ".runner.runs": ["run_study", "stop_study"],
    ".runner.status": ["status"],
    ".sandbox.examples": ["example_of"],
    ".sandbox.model": ["StandIn"],
    ".sandbox.replies": ["SimulatedCall", "SimulatedReply"],
    ".sandbox.server": ["Handler", "Request", "Response"],
    ".steps.assignment": ["assign"],
    ".steps.draws": ["draw"],
    ".steps.http": ["Exchange", "Service"],
    ".steps.run": ["Run", "Task"],
    ".steps.signals": ["Blocked", "Dropped", "Interrupted"],
    ".study.definition": ["Study"],
    ".study.rows": ["Row", "read_json_lines", "read_rows", "unguard"],
    ".study.unpacking": ["unpack"],
}
__all__ = sorted(name for names in _NAMES.values() for name in names)  # pyright: ignore[reportUnsupportedDunderAll]
__getattr__ = exports(__name__, _NAMES)
