"""The hash-chained log: its format, its writer and its readers. It knows no study."""
