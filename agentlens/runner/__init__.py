"""Running trials: each kind of agent, its processes, the scoring, and the limits on what is spent."""
