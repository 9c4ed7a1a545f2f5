"""Model calls: providers, the loopback gateway, sharing, cassettes and prices."""
