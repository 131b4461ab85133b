"""Carries out the rules, one store transaction for each change.

An operation is a plain function of a `UnitOfWork`, run by `Kernel.run`. It changes records and touches the processes
that it affects. Before the transaction commits, each of those is advanced until the rules have nothing more for it to
do, so the store never holds a process that is half way through a step.
"""
