"""What was said in each unit: one reading of the log for the viewer, the report and the terminal."""
