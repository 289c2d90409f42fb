"""The learners that correct their weights one example at a time."""
