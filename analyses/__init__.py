"""Statistics, the audit and the report."""
