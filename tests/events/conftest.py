import pytest

from tests.app.logs import import_items
from tests.events.visits import CATALOG


@pytest.fixture
def stocked(settings):
    """A home whose catalogue knows the visits' items."""
    import_items(settings, CATALOG)
    return settings
