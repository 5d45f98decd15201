"""Stage `localise`: for each listener, the linear map from sensors to sources."""
