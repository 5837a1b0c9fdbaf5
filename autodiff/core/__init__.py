"""What every other package shares: errors, dtypes, devices, modes and the record of writes."""
