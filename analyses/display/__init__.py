"""How tables, numbers and drawings look, as text and as HTML. It knows no result and no ledger."""
