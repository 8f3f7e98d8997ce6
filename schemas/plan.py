"""The part of a plan that every study shares. Field descriptions become the comments of a plan file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, cast

from pydantic import BaseModel, Field, model_validator

from .base import PlanTable, Share
from .models import Model
from .operations import Operations as Operations
from .preregistration import Preregistration
from .wording import in_a_key

MAX_QUESTIONS = 100_000


class Battery(PlanTable):
    file: str
    """The frozen questions, relative to this plan."""
    n: int = Field(ge=1, le=MAX_QUESTIONS)
    """How many questions it holds."""
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    """The fingerprint of their content, checked before any spending."""


class Items(PlanTable):
    """A table of items. A plan's field of this type is frozen at registration, under the field's name."""

    file: str
    """CSV, TSV, Excel, JSONL or Parquet, relative to this plan. A column `id` names the rows."""
    sheet: str | None = None
    """The sheet of an Excel file that has several."""
    hidden: tuple[str, ...] = ()
    """Columns that the protocol never receives, such as the right answers. SQL sees them."""
    n: int = Field(default=0, ge=0)
    """How many rows it has. Registration fills this in."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_file_name(cls, value: Any) -> Any:
        given: Any = {"file": value} if isinstance(value, str) else value
        # From here on pydantic sees Python's values, and strictly a list is no tuple.
        is_listed = isinstance(value, dict) and isinstance(given.get("hidden"), list)
        return {**given, "hidden": tuple(given["hidden"])} if is_listed else given


class Sandbox(PlanTable):
    seed: int = 0
    """Seeds the stand-in's replies and faults."""
    latency_ms: float = Field(default=0, ge=0)
    """Milliseconds that are added to each reply."""
    fault_rate: Share = 0
    """The chance that an attempt gets a 429, 500 or 529. Below 1, a call gets at most three in a row."""
    block: tuple[str, ...] = ()
    """Pieces of prompt text that its content filter blocks."""
    refuse: tuple[str, ...] = ()
    """Pieces of prompt text that it refuses."""


class Size(PlanTable):
    """How much work a plan asks for."""

    units: int = Field(ge=0)
    calls: int = Field(ge=0)
    unit: str = "unit"
    """What the study calls one unit, in the singular: question, licence, trial."""
    prompt_tokens: int = Field(default=2000, ge=0)
    """The longest prompt expected, for the worst-case cost."""


class Plan(PlanTable):
    """The base of every study's plan."""

    operational: ClassVar[tuple[str, ...]] = (
        "operations",
        "battery.file",
        "sandbox.latency_ms",
        "sandbox.fault_rate",
    )
    """The keys, or whole tables, that an amendment may change."""
    may_fix_seed: ClassVar[bool] = True
    """False if only a sandbox run may set `seed`."""

    study: str = ""
    """The study that this plan is for."""
    seed: int | None = None
    """Seeds every draw. Unset: taken from the first timestamp if there is an authority, or else at random."""
    model: Model = Field(default_factory=Model.model_construct)
    """The model that the study calls."""
    battery: Battery | None = None
    """The frozen questions of a study that has them, as `init contagion` writes them."""
    operations: Operations = Field(default_factory=Operations.model_construct)
    """The values that `run --amend` may change."""
    sandbox: Sandbox = Field(default_factory=Sandbox.model_construct)
    """The simulated services of `run --sandbox`."""
    preregistration: Preregistration = Field(default_factory=Preregistration.model_construct)
    """What only you can write, for `studyledger preregistration`. Every key is optional."""

    def size(self) -> Size:
        """How many units and model calls the study needs when nothing goes wrong."""
        raise NotImplementedError

    def called_models(self) -> tuple[Model, ...]:
        """Every model that the study may call: each `Model` in the plan, also in a list or table."""
        return tuple(model for _, model in _models_in(self))

    def is_operational(self, key: str) -> bool:
        """Whether an amendment may change the value under this dotted key."""
        of_models = (prefix + name for prefix, model in _models_in(self) for name in model.operational)
        return any(key == each or key.startswith(f"{each}.") for each in (*self.operational, *of_models))

    def item_tables(self) -> dict[str, Items]:
        """The fields that name a table of items."""
        return {name: value for name, value in self if isinstance(value, Items)}

    def with_items(self, items: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Self:
        """The plan to register, given the rows of its tables by name and id. It may raise `InputError`."""
        return self

    def key_variables(self) -> Sequence[str]:
        """The environment variables, besides ANTHROPIC_API_KEY, that a real run needs."""
        return ()

    def check_ready(self, simulated: bool) -> None:
        """Raise `InputError` if a run cannot start on this plan."""


def _models_in(value: Any, prefix: str = "") -> Iterator[tuple[str, Model]]:
    """Each model, with what its dotted keys begin with."""
    if isinstance(value, Model):
        yield prefix, value
    elif isinstance(value, BaseModel | dict):
        for name, item in dict(cast("Any", value)).items():
            yield from _models_in(item, f"{prefix}{in_a_key(str(name))}.")
    elif isinstance(value, list | tuple):
        yield from _models_in(dict(enumerate(cast("Sequence[Any]", value))), prefix)


Source = Literal["run", "import"]
