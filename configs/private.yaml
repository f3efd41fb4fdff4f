# What differential privacy costs, at three budgets. The model that is saved has the first.
#   fedids compare configs/private.yaml --data flows.csv
epsilon: [3, 1, 8]
delta: 1.0e-6
secure_aggregation: true  # the coordinator sees only the sum of the sites' updates
