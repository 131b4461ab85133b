"""Sign-in with an OIDC provider, and the bearer tokens of that provider."""
