"""What runs a compiled program: the replay loop, its threads and memory, and the store of machine code."""
