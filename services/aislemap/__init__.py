"""The ground floor: the API's stubs, the Python client, and what all services share."""
