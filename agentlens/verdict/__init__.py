"""Comparison and gates: one frozen value, which every renderer shows and none recomputes."""
