"""Interest matching: the attribute similarity between subscribers' interests and records."""
