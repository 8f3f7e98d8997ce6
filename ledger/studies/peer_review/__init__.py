"""The peer-review field study."""
