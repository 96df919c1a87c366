"""The stages of a record's path, which extractor_svc.pipeline puts in order."""
