"""The registered analysis of the contagion study."""
