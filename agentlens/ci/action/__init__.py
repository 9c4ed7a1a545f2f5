"""The steps of action.yml. Only `prepare` and `publish` hold the GitHub token; only `check` runs the project's code."""
