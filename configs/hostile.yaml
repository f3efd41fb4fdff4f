# One site of five works against the others.
#   fedids simulate configs/hostile.yaml --data flows.csv
split: iid
hostile: 1
hostility: label-flip  # or scaled-sign-flip, scaled, sign-flip
strategy: multi-krum  # or median, trimmed-mean, or the default, synced-adam
