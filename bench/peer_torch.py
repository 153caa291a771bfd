"""Trains one workload with PyTorch at its best, and prints its speed and memory as JSON.

Eager mode, fused Adam, every tensor in memory and denormals flushed. Only the steps are timed.
"""

import gzip
import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import torch

from common import FASHION_MNIST


def read_idx(name: str, header_bytes: int) -> torch.Tensor:
    data = gzip.decompress((FASHION_MNIST / name).read_bytes())
    return torch.from_numpy(np.frombuffer(data, np.uint8, offset=header_bytes).copy())


def load(source: str) -> tuple[torch.Tensor, torch.Tensor]:
    if source == "fashion-mnist":
        pixels = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
        return pixels.float().div_(255), read_idx("train-labels-idx1-ubyte.gz", 8).long()
    arrays = np.load(source)
    return torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])


def main(source: str, hidden: str, batch: int, epochs: int) -> None:
    torch.set_flush_denormal(True)
    torch.set_num_threads(2)
    torch.manual_seed(0)
    x, y = load(source)
    layers: list[torch.nn.Module] = []
    width = x.shape[1]
    for size in map(int, hidden.split(",")):
        layers += [torch.nn.Linear(width, size), torch.nn.ReLU(inplace=True)]
        width = size
    model = torch.nn.Sequential(*layers, torch.nn.Linear(width, int(y.max()) + 1))
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    def train(order: torch.Tensor) -> None:
        for rows in order.split(batch):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x.index_select(0, rows)), y[rows])
            loss.backward()
            optimiser.step()

    train(torch.arange(20 * batch))  # its lazy start-up is not counted against it
    started = time.perf_counter()
    for _ in range(epochs):
        train(torch.randperm(len(x)))
    rate = epochs * len(x) / (time.perf_counter() - started)

    peak_kib = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    print(json.dumps({"samples_per_second": rate, "peak_memory": int(peak_kib) * 1024}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
