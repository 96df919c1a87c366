"""The compiled search of leases."""
