"""A `mysql` connection as the exact reader's settings."""

from airflow.providers.mysql.hooks.mysql import MySqlHook

from airflow_rdb2mongo.hooks.lookup import find_connection
from airflow_rdb2mongo.sources.settings import SSL_FILES, SourceSettings, read_timeout

# The rest (charset, cursor, local_infile) would change what is read, and the database is the mapping's.
_TAKEN = {"passwd": "password"} | {
    name: name for name in ("user", "host", "port", "ssl", "ssl_mode", "unix_socket", "read_default_group")
}


class SourceHook(MySqlHook):
    """`MySqlHook`'s login, IAM tokens included, with the `ssl_ca`, `ssl_cert` and `ssl_key` that it ignores."""

    def settings(self, in_task: bool = True) -> SourceSettings:
        connection = find_connection(self.get_conn_id(), "mysql", in_task)
        config = self._get_conn_config_mysql_client(connection)
        options = {ours: config[theirs] for theirs, ours in _TAKEN.items() if config.get(theirs)}
        extra = connection.extra_dejson
        if "read_timeout" in extra:
            options["read_timeout"] = read_timeout(extra["read_timeout"])
        if files := {key: extra[name] for name, key in SSL_FILES.items() if extra.get(name)}:
            options["ssl"] = (options["ssl"] if isinstance(options.get("ssl"), dict) else {}) | files
        return SourceSettings(options)
