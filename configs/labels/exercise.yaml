# Labels for the flows of a red-team exercise.
#   fedids data label conn.log --rules configs/labels/exercise.yaml --out labelled.csv
# A rule matches the flows that meet everything it names. The first match wins; other flows are benign.

rules:
  # The monitoring host probes every port all day.
  - label: benign
    source: 192.0.2.10

  - label: portscan
    source: 198.51.100.0/24 # an address, a network, or a list of them
    start: 2024-05-01 09:00:00+02:00 # flows that begin from `start` up to, but not at, `end`
    end: 2024-05-01 09:30:00+02:00

  - label: ssh-guessing
    source: [198.51.100.7, "2001:db8::7"]
    target: 192.0.2.22
    port: 22

  - label: bot
    address: 203.0.113.99 # either end
