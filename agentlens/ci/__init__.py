"""What CI systems say about a run, and how a report gets back to them."""
