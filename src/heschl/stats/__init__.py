"""Statistics on plain arrays, with listeners as the unit."""
