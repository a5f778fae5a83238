"""The tasks of a migration. Importing them loads neither Arrow nor a driver, and building one opens no connection."""

from airflow_rdb2mongo.operators.approval import ApproveCutoverOperator
from airflow_rdb2mongo.operators.finish import FinishOperator
from airflow_rdb2mongo.operators.live import CutoverOperator, SyncOperator
from airflow_rdb2mongo.operators.phases import (
    CleanOperator,
    ExtractOperator,
    LoadOperator,
    NestOperator,
    ValidateOperator,
    VerifyOperator,
)
from airflow_rdb2mongo.operators.plan import PlanOperator
from airflow_rdb2mongo.operators.report import ReportOperator

__all__ = [
    "ApproveCutoverOperator",
    "CleanOperator",
    "CutoverOperator",
    "ExtractOperator",
    "FinishOperator",
    "LoadOperator",
    "NestOperator",
    "PlanOperator",
    "ReportOperator",
    "SyncOperator",
    "ValidateOperator",
    "VerifyOperator",
]
