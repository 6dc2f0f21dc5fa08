"""`python -m modelbay`."""

from modelbay.cli import main

if __name__ == "__main__":
    main()
