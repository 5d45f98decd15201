"""Stage `map`: scores at each sensor or source, on points that all listeners share."""
