# The standard image already has mysqlclient, which pip would otherwise have to compile.
FROM apache/airflow:3.4.1
COPY --chown=airflow:0 . /tmp/airflow-rdb2mongo
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" /tmp/airflow-rdb2mongo
