"""`python -m offbeat`."""

from offbeat.cli import main

if __name__ == "__main__":
    main()
