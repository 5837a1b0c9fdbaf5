"""The operators and helpers that both dialects share. `nd` lists them, and `npx` declares their twins."""
