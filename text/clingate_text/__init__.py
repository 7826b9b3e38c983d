"""The one reader of clinical text. It imports nothing else of clingate."""
