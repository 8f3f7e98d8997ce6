"""Simulated services on loopback HTTP."""
