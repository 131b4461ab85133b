"""The operations that callers ask for, each written once: starting, messaging, cancelling, deciding and following.

An adapter, such as the HTTP API, authenticates and authorises its caller, parses the call, and passes plain values.
A service knows no protocol, and refuses with the exceptions of `model/refusals.py`.
"""
