"""What a command works on: the checkout with its suite and gates, and a base commit."""
