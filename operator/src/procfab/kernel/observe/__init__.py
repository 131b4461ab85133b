"""Recording in the store what the reconciler has seen in Kubernetes."""
