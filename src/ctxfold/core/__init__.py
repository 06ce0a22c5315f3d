"""The one place where store, models and planner meet."""
