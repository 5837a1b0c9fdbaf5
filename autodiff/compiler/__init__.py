"""Program in, Plan out, for any device; one pass in each file, and their order in `pipeline`."""
