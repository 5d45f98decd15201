"""Stage `link`: a view of a dataset that DVC can hash."""
