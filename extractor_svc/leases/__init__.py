"""Who held each address when."""
