"""Files to a validated, immutable suite or set of gates, with every problem reported at file:line."""
