"""Runs: keyed steps that are performed once, and read back from the log ever after."""
