"""The sizes of the pool, apart from the engine so that `--help` and a DAG's form need not load that."""

WORKERS, READERS = 4, 2
# Each worker has a connection to the target and a chunk in memory.
MOST_WORKERS = 64
# Where there are many collections, further threads wait for the round trips of the small ones.
THREADS_A_WORKER = 4
