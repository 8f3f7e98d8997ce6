"""From the raw log to the deviation disclosure."""
