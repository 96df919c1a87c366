"""The aislemap command: a module for each group of commands."""
