"""`python -m margem` is the `margem` command."""

from margem.cli import main

if __name__ == "__main__":
    main()
