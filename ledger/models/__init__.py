"""Calls to models: wire formats, prices and the transport. The same for a study and a recorded program."""
