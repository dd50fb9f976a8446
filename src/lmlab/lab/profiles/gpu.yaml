# For one large GPU. Laid over params.yaml; a key that ends in ! replaces its mapping.

recipes:
  fast:
    train: {batch: 4, passes: 0.8}
