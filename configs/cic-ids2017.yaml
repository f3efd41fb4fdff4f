# CIC-IDS2017 over five sites, with every common setting at its default. An option overrides this file:
#   fedids compare configs/cic-ids2017.yaml --data MachineLearningCSV.zip
data: data/MachineLearningCSV.zip  # from the Canadian Institute for Cybersecurity; a relative path starts where you run
model: gat
binary: false
sites: 5
split: dirichlet:0.5  # a lower ALPHA makes sites less alike; also iid, by-attack, by-file
strategy: synced-adam
seed: 0
