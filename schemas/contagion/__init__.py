"""The plan and the events of the contagion study."""
