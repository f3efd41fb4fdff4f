"""A Flower app that only moves weights: every site sends back what it is sent. A round of it is all overhead."""

import os
import statistics
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

SITES = 3
ARRAYS, NUMBERS = 60, 6250  # 1.5 MB

client = ClientApp()
server = ServerApp()


@client.train()
def echo(message: Message, context: Context | None) -> Message:
    return Message(message.content, reply_to=message)


def seconds_a_round(grid: Grid, rounds: int) -> float:
    """The median, after one round to warm up."""
    while len(nodes := list(grid.get_node_ids())) < SITES:
        time.sleep(0.1)
    random, seconds = np.random.default_rng(0), []
    for _ in range(rounds + 1):
        arrays = ArrayRecord([random.random(NUMBERS, np.float32) for _ in range(ARRAYS)])
        started = time.perf_counter()
        waiting = set(grid.push_messages([Message(RecordDict({"a": arrays}), node, "train") for node in nodes]))
        while waiting:
            time.sleep(0.01)
            for reply in grid.pull_messages(set(waiting)):
                assert reply.content["a"].count_bytes() == arrays.count_bytes()
                waiting.remove(reply.metadata.reply_to_message_id)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


@server.main()
def measure(grid: Grid, context: Context) -> None:
    Path(os.environ["ECHO_RESULT"]).write_text(str(seconds_a_round(grid, 5)))
