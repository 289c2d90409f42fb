"""The problem that a learner sees, the learner's contract, and the loop that runs it."""
