"""Reading the store: statuses, reports for the HTTP API, gauges, and inventories for sweeps."""
