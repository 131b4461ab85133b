"""`make chaos`: work under faults, and a check of what clients were told against what happened. See docs/faults.md."""
