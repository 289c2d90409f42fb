"""The SVM on labelled rows."""
