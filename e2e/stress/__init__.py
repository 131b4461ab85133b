"""One tenant works at the limits, while a neighbour in another namespace sends messages."""
