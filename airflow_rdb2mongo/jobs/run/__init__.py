"""`run`: migrate, in one process or as the tasks of a DAG."""
