"""Throwaway MySQL, PostgreSQL, MongoDB and Airflow servers for the demo, the tests and the benchmarks."""
