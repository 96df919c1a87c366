"""Jobs that span services. Each is handed its ports, and opens none."""
