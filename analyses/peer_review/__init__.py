"""The analysis of the peer-review field study."""
