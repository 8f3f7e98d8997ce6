"""Simulated corpus-like scores, for S5 and for `power`."""

import math

import numpy as np

from ...schemas.peer_review.analysis import Corpus
from ...schemas.peer_review.events import DIMENSIONS
from ..statistics.arrays import Floats


def correlated(rng: np.random.Generator, corpus: Corpus, *shape: int) -> Floats:
    """Standard normal values with a last axis of dimensions, which correlate as the corpus's do."""
    shared, own = rng.standard_normal((*shape, 1)), rng.standard_normal((*shape, len(DIMENSIONS)))
    return math.sqrt(corpus.correlation) * shared + math.sqrt(1 - corpus.correlation) * own


def qualities(rng: np.random.Generator, corpus: Corpus, papers: int) -> Floats:
    return corpus.mean + corpus.between_sd * correlated(rng, corpus, papers)


def as_scores(judgements: Floats) -> Floats:
    """Whole numbers from 1 to 10."""
    return np.clip(np.rint(judgements), 1, 10)
