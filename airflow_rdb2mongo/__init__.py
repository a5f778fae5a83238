"""Move a relational database into nested MongoDB documents.

Airflow imports this module while it discovers providers, so it imports nothing. The DAG factory and the task group
are in `airflow_rdb2mongo.dag`, the operators in `airflow_rdb2mongo.operators`.
"""

__version__ = "0.1.0"
