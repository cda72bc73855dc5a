"""Side-by-side timings. `make bench` runs them; docs/speed.md gives the method."""
