"""Where the tasks of a map step run: this machine, gRPC replicas or Spark."""
