"""The command `check`: what a study holds, and all that is wrong with it."""
