"""The top floor: the CLI, the MapReduce driver, the console, and the wiring."""
