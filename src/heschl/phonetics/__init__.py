"""Words and phones: their timings and their articulatory features."""
