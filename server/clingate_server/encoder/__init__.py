"""From facts to vectors. An encoder's shape, words and weights all come from its bundle."""
