"""Programs of primitives, and the interpreter that says what they mean."""
