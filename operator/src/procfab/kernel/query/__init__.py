"""Reading the store: statuses, reports for callers, gauges, and inventories for sweeps."""
