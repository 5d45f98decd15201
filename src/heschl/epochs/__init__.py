"""Stage `epochs`: the response to each word, at the recording's own rate, for RSA."""
