def total(prices, discount=0):
    """In cents. `discount` is in percent."""
    return sum(prices) - discount
