"""The readers of CSV and LIBSVM files. Only commands that read files import these."""
