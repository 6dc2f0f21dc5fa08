"""`python -m modelbay`."""

from modelbay._cli import main

if __name__ == "__main__":
    main()
