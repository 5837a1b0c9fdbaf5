"""LLVM IR for the body of a loop on any device, and the cache of what is compiled from it."""
