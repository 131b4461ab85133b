"""One transaction: the unit of work, and what it leaves for others to hear."""
