regressions: {max: 0}
case_regressions: {max: 0}
