"""The viewer: pages on loopback that follow a ledger as it grows. It only reads."""
