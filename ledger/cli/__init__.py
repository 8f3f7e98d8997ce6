"""The commands of the write side, and text for terminals."""
