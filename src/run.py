"""What DVC runs in place of `heschl`.

Python puts a script's folder first on its path. An experiment in a temporary copy of the
project therefore runs its own code, where `heschl` would run that of the installed checkout.
"""

from heschl.cli import start

if __name__ == "__main__":
    start()
