"""Arrays in, numbers out. Nothing here does I/O, so all of it can be simulated. See docs/statistics.md."""
