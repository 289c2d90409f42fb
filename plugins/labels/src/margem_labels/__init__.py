"""The classify, multilabel, sequence, matching and choice tasks."""
