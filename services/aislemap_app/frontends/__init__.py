"""What people and browsers call: the CLI, the console, the collector and the demo."""
