"""Stage `ceiling`: how much of the response any predictor could explain."""
