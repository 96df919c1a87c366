"""Where state lives: the database, the file store, the event log and HBase."""
