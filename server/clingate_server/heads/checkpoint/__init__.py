"""Medical-OpenJev checkpoints, which answer `specialty` and `sufficient` in a bundle's place."""
