"""Contact logs, edge lists and tables of groups, from files and data frames."""
