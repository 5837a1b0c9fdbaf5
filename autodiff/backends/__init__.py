"""The devices that have memory of their own."""
