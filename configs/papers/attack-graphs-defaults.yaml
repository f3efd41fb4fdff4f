# The defaults of `fedids attack-graph train`, to set beside the paper's recipe in attack-graphs.yaml.

model: gat
plain: false          # a small network scores each flow, and each layer keeps a path for a node's own measurements
pooled: true          # flows are pooled by host and port, as `trace` pools them
periods: 5000
width: 32
layers: 2
heads: 4
beta: 2
learning_rate: 0.01
weight_decay: 0.05
batch: 224            # privileges a step
rounds: 80
local_steps: 8
