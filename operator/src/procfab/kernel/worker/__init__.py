"""What a worker's pod asks for: its turns, their effects, and the metering of its model calls."""
