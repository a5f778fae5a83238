"""The Migration tab in Airflow's UI."""
