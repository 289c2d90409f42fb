"""What a task, feature map, oracle, loss and kernel must do, and what each may add."""
