"""A promptfoo project as suites."""
