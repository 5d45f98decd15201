"""Command `init`: a project of its own, for an installed Heschl."""
