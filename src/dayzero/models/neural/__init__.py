"""What any family's networks share. A network is written once, trained with PyTorch and served with NumPy.

Only `torch_layers`, `trainer` and `loop` import PyTorch, so serving never loads it.
"""
