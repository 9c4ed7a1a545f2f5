"""Datasets in other tools' formats, or in a team's own, as case entries."""
