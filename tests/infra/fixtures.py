"""Fixtures that point a test at the servers that the make targets start."""

import os

import pytest


@pytest.fixture
def hbase_environment(home, monkeypatch):
    """Makes HBase the store of settings made after this, with tables of the test's own."""
    monkeypatch.setenv("AISLEMAP_HBASE_HOST", "127.0.0.1")
    monkeypatch.setenv("AISLEMAP_HBASE_PORT", os.environ.get("TEST_HBASE_PORT", "19090"))
    monkeypatch.setenv("AISLEMAP_HBASE_TABLE_PREFIX", f"test{os.urandom(4).hex()}")
