"""Properties of the rule that admits model calls, over seeded random calls and budgets."""

import random
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest

from procfab.model.catalogue import Price
from procfab.model.reasons import Cause
from procfab.model.spend import Quote, Tokens
from procfab.rules.reservations import MIN_OUTPUT, BudgetScope, Fit, MustWait, cost, fit

seeds = pytest.mark.parametrize("seed", range(5))


def any_price(chance):
    def amount():
        return Decimal(chance.choice([0, 1, chance.randrange(10**8)])).scaleb(-6)

    optional = {name: amount() for name in ("cachedInput", "cacheWrite") if chance.random() < 0.5}
    return Price(input=amount(), output=amount(), **optional)


def any_quote(chance):
    estimate = chance.randint(1, 500)
    output = chance.choice([0, 1, 15, 100, 4096])
    flexible = chance.random() < 0.5
    return Quote(
        "m", any_price(chance), estimate, estimate * chance.randint(1, 4), output, flexible, chance.randint(1, 3)
    )


def any_scopes(chance):
    limits = {"tokens": Decimal(chance.randint(1, 30_000)), "usd": Decimal(chance.randint(1, 10**6)).scaleb(-6)}
    return [BudgetScope(what, limit, Decimal(0), Decimal(0), "it", "raise it") for what, limit in limits.items()]


def any_cost(chance, quote, decision, input):
    """The dearest that the provider may make a call with so much input, or something less."""
    output = decision.max_output * quote.choices
    if chance.random() < 0.3:
        input, output = chance.randint(0, input), chance.randint(0, output)
    return cost(Tokens(**{chance.choice(["input", "cached", "cache_written"]): input}, output=output), quote.price)


def moved(scopes, field, usage, sign=1):
    return [replace(p, **{field: getattr(p, field) + sign * getattr(usage, p.what)}) for p in scopes]


def run(chance, input_of):
    """Interleaves calls and settlements at random. Returns the scopes, and each call's cost beyond its estimate."""
    scopes, under_way, excesses = any_scopes(chance), [], []
    for step in range(1000):
        if under_way and (step > 60 or chance.random() < 0.4):
            quote, decision = under_way.pop(chance.randrange(len(under_way)))
            spent = any_cost(chance, quote, decision, input_of(quote))
            scopes = moved(moved(scopes, "reserved", decision.reserve, -1), "spent", spent)
            excesses.append({p.what: getattr(spent, p.what) - getattr(decision.likely_at_most, p.what) for p in scopes})
        elif step > 60:
            return scopes, excesses
        elif isinstance(decision := fit(quote := any_quote(chance), scopes), Fit):
            under_way.append((quote, decision))
            scopes = moved(scopes, "reserved", decision.reserve)
        else:
            assert under_way or not isinstance(decision, MustWait), "it would wait for ever"
    raise AssertionError("the calls never ended")


@seeds
def test_no_order_of_calls_overshoots_while_inputs_are_within_their_estimates(seed):
    chance = random.Random(seed)
    for _ in range(20):
        scopes, _ = run(chance, lambda quote: quote.input_estimate)
        assert all(scope.spent <= scope.limit and scope.reserved == 0 for scope in scopes)


@seeds
def test_inputs_at_their_bound_overshoot_by_no_more_than_one_calls_error(seed):
    chance = random.Random(seed)
    for _ in range(20):
        scopes, excesses = run(chance, lambda quote: quote.input_bound)
        for scope in scopes:
            assert scope.spent - scope.limit <= max([0, *(excess[scope.what] for excess in excesses)])


@seeds
def test_a_call_without_a_limit_gets_the_largest_that_fits(seed):
    chance = random.Random(seed)
    for _ in range(200):
        quote, scopes = replace(any_quote(chance), is_flexible=True), any_scopes(chance)
        decision = fit(quote, scopes)
        granted = decision.max_output if isinstance(decision, Fit) else min(quote.max_output, MIN_OUTPUT) - 1
        if isinstance(decision, Fit):
            assert min(quote.max_output, MIN_OUTPUT) <= granted <= quote.max_output
            assert all(getattr(decision.likely_at_most, scope.what) <= scope.left for scope in scopes)
        if granted < quote.max_output:
            assert isinstance(fit(replace(quote, max_output=granted + 1, is_flexible=False), scopes), Cause)


@seeds
def test_cost_is_exact(seed):
    chance = random.Random(seed)
    for _ in range(200):
        price, tokens = any_price(chance), Tokens(*(chance.randrange(10**9) for _ in range(4)))
        rates = (price.input, price.cached_input, price.cache_write, price.output)
        counts = (tokens.input, tokens.cached, tokens.cache_written, tokens.output)
        exact = sum(n * Fraction(price.input if rate is None else rate) for n, rate in zip(counts, rates, strict=True))
        assert Fraction(cost(tokens, price).usd) == exact / 10**6
