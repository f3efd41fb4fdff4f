"""A federation as one would first write it: scikit-learn's k-NN, PyG's GAT and FedAvg in a plain loop.

The network and its rate are the k-NN paper's, and the split is fedids's default. It prints, after each round, the time
and the accuracy on held-out flows.

plain_fedavg.py FLOWS SECONDS
"""

import copy
import sys
import time

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import StandardScaler
from torch_geometric.nn import GAT

SITES, ALPHA, LOCAL_EPOCHS = 5, 0.5, 5

until = time.monotonic() + float(sys.argv[2])
torch.manual_seed(0)
random = np.random.default_rng(0)
table = pd.read_csv(sys.argv[1]).replace([np.inf, np.nan], 0)
labels, names = pd.factorize(table.iloc[:, -1])
x, held_out, y, truth = train_test_split(
    table.iloc[:, :-1], labels, train_size=0.7, test_size=0.15, stratify=labels, random_state=0
)
scaler = StandardScaler().fit(x)


def graph(values, labels):
    values = scaler.transform(values).astype(np.float32)
    flows, neighbours = kneighbors_graph(values, 5, n_jobs=-1).nonzero()
    return torch.from_numpy(values), torch.from_numpy(np.stack([neighbours, flows])).long(), torch.from_numpy(labels)


owners = np.empty(len(y), int)
for label in range(len(names)):
    owners[y == label] = random.choice(SITES, (y == label).sum(), p=random.dirichlet([ALPHA] * SITES))
sites = [graph(x[owners == site], y[owners == site]) for site in range(SITES)]
held_out = graph(held_out, truth)
model = GAT(x.shape[1], 64, 3, len(names), heads=4, norm="batch_norm")

while time.monotonic() < until:
    total = dict.fromkeys(model.state_dict(), 0)
    for values, edges, labels in sites:
        local = copy.deepcopy(model).train()
        optimiser = torch.optim.Adam(local.parameters(), 0.005)
        for _ in range(LOCAL_EPOCHS):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(local(values, edges), labels).backward()
            optimiser.step()
        total = {name: total[name] + part * len(labels) / len(y) for name, part in local.state_dict().items()}
    model.load_state_dict(total)
    with torch.no_grad():
        print(time.time(), float((model.eval()(*held_out[:2]).argmax(1) == held_out[2]).float().mean()), flush=True)
