"""Registering a study, rehearsing it, performing its steps and pausing it."""
