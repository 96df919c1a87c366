"""Scrapy, set up to be polite and safe. It runs only in a child process."""
