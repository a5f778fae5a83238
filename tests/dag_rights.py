"""An auth manager with rights by DAG, as FAB's has: only an administrator has any beyond those listed."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

RIGHTS = {"guest": {("rdb2mongo_shop", "GET"), ("rdb2mongo_shop_sync", "GET"), ("rdb2mongo_shop_sync", "PUT")}}


class RightsByDag(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        return user.username == "admin" or (details and details.id, method) in RIGHTS[user.username]
