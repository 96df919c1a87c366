"""Consent, pseudonyms, the audit log and sensitive subjects: the rules that every service keeps."""
