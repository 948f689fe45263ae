"""Runs a Ray cluster of two nodes with one CPU each, and prints its address and the second node's raylet process ID."""

import signal

from ray.cluster_utils import Cluster

NODE_OPTIONS = {"num_cpus": 1, "object_store_memory": 100_000_000, "include_dashboard": False}

if __name__ == "__main__":
    cluster = Cluster(initialize_head=True, head_node_args=NODE_OPTIONS)
    (raylet,) = cluster.add_node(**NODE_OPTIONS).all_processes["raylet"]
    print("Cluster:", cluster.address, raylet.process.pid, flush=True)
    signal.pause()
