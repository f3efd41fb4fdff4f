"""A default `simulate`, which prints the time and the accuracy on validation flows at each point of its curve.

learning.py FLOWS
"""

import sys
import time

from federated_model import load, train

settings, dataset = load(data=sys.argv[1])


def note(progress):
    if progress.curve and progress.curve[-1]["round"] == progress.round:
        print(time.time(), progress.curve[-1]["accuracy"], flush=True)


train(settings, dataset, settings.seed, on_round=note)
