"""The analysis of a declared experiment."""
