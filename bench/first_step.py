"""An ordinary PyTorch script, which prints the time when its first training step is done."""

import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

rows = TensorDataset(torch.randn(4096, 100), torch.randint(2, (4096,)))
model = nn.Sequential(nn.Linear(100, 128), nn.ReLU(), nn.Linear(128, 2))
optimiser = torch.optim.Adam(model.parameters())
for step, (x, y) in enumerate(DataLoader(rows, batch_size=256, shuffle=True)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimiser.step()
    if step == 0:
        print("started", time.time())
