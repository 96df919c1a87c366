"""The passes that merge one store's tree into the standard one."""
