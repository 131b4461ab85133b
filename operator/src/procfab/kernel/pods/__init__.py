"""Worker pods: their records, their contract's queue, warm pools, logs, and which pod is calling."""
