"""The events of one attempt at a call, the same for a study and for a recorded program."""
