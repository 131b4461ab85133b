"""Which budgets bind a request, and recording spend against them. Model calls reserve theirs in `calls`."""
