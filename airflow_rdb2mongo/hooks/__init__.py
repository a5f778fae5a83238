"""Airflow connections, turned into the settings that the engine connects with."""
