"""Checkpoints: C2SP signed notes over the RFC 6962 tree of a ledger's hashes, and inclusion proofs."""

from typing import TYPE_CHECKING

from ...schemas.lazy import exports

if TYPE_CHECKING:
    from .heads import CheckpointResult, check_checkpoints, checkpoint
    from .keys import keygen
    from .proofs import check_proof, prove

__all__ = ["CheckpointResult", "check_checkpoints", "check_proof", "checkpoint", "keygen", "prove"]
__getattr__ = exports(
    __name__,
    {
        ".heads": ["CheckpointResult", "check_checkpoints", "checkpoint"],
        ".keys": ["keygen"],
        ".proofs": ["check_proof", "prove"],
    },
)
