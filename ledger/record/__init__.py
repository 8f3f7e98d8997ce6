"""Recording the calls of a program that is not a study."""
