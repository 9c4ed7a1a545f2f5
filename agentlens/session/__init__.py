"""Running trials: opens the sides, follows the planner, and stores what finishes."""
