"""`clingate fit`: from a user's labelled file or decision log to a certified head bundle."""
