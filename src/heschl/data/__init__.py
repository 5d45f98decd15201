"""Stage `data`: a study becomes soundtracks and responses."""
