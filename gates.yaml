# Both counters allow for noise. See docs/gates.md for thresholds on single metrics.
regressions: {max: 0}       # metrics that got worse
case_regressions: {max: 0}  # cases that broke
