"""The egress proxy: a program of its own, which connects workers to the hosts that their contracts name.

It speaks only CONNECT. The runtime in each pod turns plain HTTP into that, so the proxy reads nothing that passes
through a tunnel: it can neither follow a redirect nor pass a token on.
"""
