"""The encoder and its pooled outputs in torch: their definition, narrowing and training."""
