"""Runs operations in transactions, and carries out the rules for each process that they touch."""
