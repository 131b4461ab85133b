"""Schemas, rules and scripts of a few lines that would take hours or gigabytes."""


def doubling(keyword, last, levels=40):
    """Each level refers twice to the next."""
    steps = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": steps | {f"d{levels}": last}}


def chain(links=30_000):
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}]} for n in range(links)}
    return {"$ref": "#/$defs/d0", "$defs": steps | {f"d{links}": {}}}


# An integer fails at once, and the search for its other faults takes 2^40 steps.
ENDLESS_FOR_INTEGERS = doubling("allOf", {"minimum": 0}) | {"not": {"type": "integer"}}
SQUARING_RULE = "result.replace('a', result).replace('a', result) != ''"
DOUBLING_TYPE_RULE = "size([1]" + ".map(x, {x: x})" * 27 + ") > 0"
# Python compiles each `finally` twice.
NESTED_FINALLY = "".join(f"{' ' * n}try: pass\n{' ' * n}finally:\n" for n in range(19)) + " " * 19 + "x = 1;" * 2000
