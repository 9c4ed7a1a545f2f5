"""A commit or the working tree to a side that can run."""
