"""The tables and observation files of the peer-review study."""
