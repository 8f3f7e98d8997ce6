"""Keyed steps that are performed once, and read back ever after. Nothing here writes or connects."""
