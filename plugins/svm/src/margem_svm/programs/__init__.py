"""The quadratic program over cached rivals that the structured learners solve."""
