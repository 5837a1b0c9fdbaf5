"""What runs Programs on each kind of device."""
