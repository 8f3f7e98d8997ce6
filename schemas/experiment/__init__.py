"""The plan of a declared experiment."""
