"""Ad hoc questions that no bundle has been fitted to."""
