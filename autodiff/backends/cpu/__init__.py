"""The CPU back end: vector kernels that a replay loop runs on a pool of threads."""
