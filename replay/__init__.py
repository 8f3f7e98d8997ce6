"""The read side: from the log to DuckDB tables."""
