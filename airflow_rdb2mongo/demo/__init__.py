"""Throwaway MySQL, MongoDB and Airflow servers for `rdb2mongo demo`. The tests and benchmarks use them too."""
