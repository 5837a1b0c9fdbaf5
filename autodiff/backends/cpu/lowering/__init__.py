"""From loops and contractions to launches of tiles."""
