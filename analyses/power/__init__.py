"""False-positive rates and power, by simulating a design through its own statistics."""
