import pytest

from aislemap_app.wiring.profile import embedded_profile


@pytest.fixture
def services(settings):
    return embedded_profile(settings)


@pytest.fixture
def profiles(services):
    return services.profiles


@pytest.fixture
def audiences(services):
    return services.audiences


@pytest.fixture
def privacy(services):
    return services.privacy
