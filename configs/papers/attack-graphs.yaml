# The recipe of Yadav, Singh, Upadhyay and Khelage, "Graphsafe: Intelligent Intrusion Detection System with
# Explainable AI". Its models are for comparison: `trace` needs one that was trained on pools.
#
#   fedids attack-graph train GRAPH --config configs/papers/attack-graphs.yaml [--data FLOWS] [--model NAME]
#
# Where fedids differs:
# - Features are signed logarithms, not min-max scaled, and the destination port is left out.
# - Words are hashed, and each step hides a fifth of them.
# - The learning rate warms up and decays. The paper gives no number of epochs: this is 20.

model: gat
plain: true           # measurements go in as they are, and no layer keeps a path for a node's own
pooled: false         # one flow for each privilege, and at most one attack in a graph
periods: 5000         # 3,000, 1,000 and 1,000 graphs
width: 20
layers: 2
heads: 4
beta: 2
learning_rate: 0.001
weight_decay: 0
batch: 210            # 30 graphs of 7 privileges
rounds: 20
local_steps: 100
