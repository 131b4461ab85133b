"""Runs tenants' schemas, CEL rules and script checks in helper processes, which die at their limits.

There are two lanes, each with one helper, and in each the namespaces take turns. Nearly every exam passes through the
quick one in well under a millisecond. One that kills that helper is run again in the slow lane, under the limits that
decide, and for a while its contract's exams go straight there. So what a tenant can cost the others is a short wait.
"""
