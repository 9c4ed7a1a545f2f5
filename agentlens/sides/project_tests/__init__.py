"""A project's own tests as the cases of a suite: found in a copy of a tree, and laid over the base's."""
