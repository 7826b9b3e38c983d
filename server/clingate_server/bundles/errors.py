"""What is raised for a bundle that cannot be served."""


class BundleError(ValueError):
    """A bundle or its encoder cannot be served."""
