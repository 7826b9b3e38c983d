"""From encoded facts to answers."""
