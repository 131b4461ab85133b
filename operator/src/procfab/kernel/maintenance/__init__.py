"""Periodic work on the store: retention, and which replicas are alive."""
