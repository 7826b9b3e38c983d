"""Training and certification. Nothing here is imported by the serving process."""
