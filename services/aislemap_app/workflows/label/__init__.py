"""A labelling run, from log files to committed events."""
