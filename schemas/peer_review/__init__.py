"""The plan, events and observations of the peer-review study."""
