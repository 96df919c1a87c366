"""Events that another tool has already recorded: analytics exports and plain tables."""
