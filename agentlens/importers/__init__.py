"""Projects, results and traces, to and from other tools."""
