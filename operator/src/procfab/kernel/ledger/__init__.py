"""The budgets that bind a request, and charging them."""
