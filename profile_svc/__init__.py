"""Knows subscribers: interests, audiences, live behaviour and erasure."""
