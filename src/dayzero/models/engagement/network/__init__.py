"""The networks: written once, trained with PyTorch and served with NumPy."""
