"""Whether lost licences could have made the result. The coin balances only what was asked for."""

from scipy.stats import fisher_exact  # pyright: ignore[reportUnknownVariableType]

from ...schemas.peer_review.analysis import Analysis
from ..statistics.regression import Estimate, count
from ..value import Value
from .describe import Licences
from .primary import contrasts
from .randomisation import Randomisation, randomisation
from .scores import HIGH, LOW, ScoreRows
from .unaccepted import UNACCEPTED


class Loss(Value):
    """Of the licences that reached some stage, how many gave no accepted review."""

    lost_at_5: int
    total_at_5: int
    lost_at_20: int
    total_at_20: int
    p: float
    """Fisher's exact test of equal shares, two-sided."""


class Repeated(Value):
    """The tests of H1 on the accepted reviews together with those that were written but not accepted."""

    added: int
    """The randomised reviews that this adds."""
    primary: Estimate
    randomisation: Randomisation
    size_corrected: Estimate


class Attrition(Value):
    requested: Loss | None = None
    """Among the licences that were requested and have ended."""
    written: Loss | None = None
    """Among the reviews that were written. Only here can a loss depend on the scores."""
    with_unaccepted: Repeated | None = None
    """Null if no review at a randomised dose is added."""
    reason: str | None = None


def attrition(
    licences: tuple[Licences, ...], accepted: ScoreRows, written: ScoreRows, settings: Analysis
) -> Attrition:
    """`written` holds the accepted reviews and the unaccepted ones."""
    ended = [row for row in licences if row.status != "open"]
    added = count(written.randomised().review) - count(accepted.randomised().review)
    return Attrition(
        requested=_loss(ended),
        written=_loss([row for row in ended if row.status in ("submitted", *UNACCEPTED)]),
        with_unaccepted=_repeat(written, added, settings) if added else None,
    )


def _loss(licences: list[Licences]) -> Loss:
    def total(dose: int, submitted: bool) -> int:
        return sum(r.licences for r in licences if (r.dose, r.status == "submitted") == (dose, submitted))

    low, high = ([total(dose, False), total(dose, True)] for dose in (LOW, HIGH))
    p = float(fisher_exact([low, high]).pvalue)  # pyright: ignore
    return Loss(lost_at_5=low[0], total_at_5=sum(low), lost_at_20=high[0], total_at_20=sum(high), p=p)


def _repeat(written: ScoreRows, added: int, settings: Analysis) -> Repeated:
    primary, by_ratio = contrasts(written, settings)
    return Repeated(
        added=added,
        primary=primary,
        randomisation=randomisation(written, settings),
        size_corrected=by_ratio[settings.noise_ratio],
    )
