"""Statistics on arrays. Nothing here knows a study or a ledger."""
