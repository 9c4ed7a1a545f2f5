"""Other tools' projects and results."""
