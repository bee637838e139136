"""The item network and the heads, over the layers of `models.neural`."""
