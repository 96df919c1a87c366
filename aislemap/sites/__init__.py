"""What a host is: the starter categories that ship, the user's own, and what its name says."""
