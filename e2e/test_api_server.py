"""The real API server does what the contract of the fake one says."""

from tests.reconciler.test_api_server import *  # noqa: F403
