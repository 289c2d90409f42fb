"""The searches behind every planner."""
