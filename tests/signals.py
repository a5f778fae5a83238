"""For a DAG file: each task is sent SIGKILL on its first try and SIGTERM on its second, with its work half done."""

import os
import signal
from pkgutil import resolve_name

# The signal comes as this call first returns.
MOMENTS = {
    "plan": "targets.mongo.ledger.collection:MongoCollectionLedger.add",
    "batch.extract": "staging:Staging.write",
    "batch.validate": "staging:Staging.write",
    "batch.clean": "staging:Staging.write",
    "batch.nest": "staging:Staging.write",
    "batch.load": "targets.mongo.documents:MongoDocuments.insert",
    "batch.verify": "targets.mongo.ledger.collection:MongoCollectionLedger.save",
    "finish": "engine.reconciler.reconcile:Reconciler.run",
}


def arm(context):
    task = context["ti"]
    number = {1: signal.SIGKILL, 2: signal.SIGTERM}.get(task.try_number)
    if number and task.task_id in MOMENTS:
        path, _, method = MOMENTS[task.task_id].rpartition(".")
        owner = resolve_name(f"airflow_rdb2mongo.{path}")
        original = getattr(owner, method)

        def signalling(*arguments, **options):
            result = original(*arguments, **options)
            os.kill(os.getpid(), number)
            return result

        setattr(owner, method, signalling)
