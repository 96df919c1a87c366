"""From the bytes of a log file to typed batches of records."""
