"""PyTorch's DistributedDataParallel. The loss is the same for any number of processes.

trainyard jobs submit --replicas 2 -- python torch_ddp.py
trainyard jobs submit --replicas 2 -- torchrun --nproc-per-node 2 torch_ddp.py
"""

import torch
import torch.distributed as dist
from torch.nn.functional import mse_loss

dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
x = torch.randn(240, 8)
y = (x @ torch.randn(8, 1)).sin()
network = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
model = torch.nn.parallel.DistributedDataParallel(network)

for _ in range(50):
    model.zero_grad()
    mse_loss(model(x[rank::world]), y[rank::world]).backward()  # averages over all processes
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad

if rank == 0:
    print(f"processes {world} loss {mse_loss(network(x), y).item():.6f}")
dist.destroy_process_group()
