"""Calls through the gateway. A model call reserves its budget here, and is settled here."""
