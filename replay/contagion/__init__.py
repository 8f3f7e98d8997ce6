"""The tables of the contagion study, in tables.sql."""
