"""Training and scoring models of nodes: what the attack-graph and host experiments share."""
