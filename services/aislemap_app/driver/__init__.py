"""The MapReduce driver: plans shards, hands them to an engine, and commits."""
