"""The tables of a declared experiment."""
