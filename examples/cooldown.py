"""A constant rate that ends as one minus a square root does (Hägele et al., 2024)."""


def schedule(progress, start=0.6):
    cooled = max(progress - start, 0) / (1 - start)
    return min(progress / 0.02, 1 - cooled**0.5)
