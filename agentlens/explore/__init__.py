"""Finding what a suite misses: failures under faults and odd inputs, further cases, and unguarded instructions."""
