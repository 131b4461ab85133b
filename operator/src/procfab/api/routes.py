"""Every route of the API."""

from procfab.api import contracts, decisions, installation, logs, processes, requests, runs, spend, transcripts, users

_PARTS = (runs, processes, logs, transcripts, requests, decisions, contracts, spend, installation, users)

ROUTES = [route for part in _PARTS for route in part.ROUTES]
