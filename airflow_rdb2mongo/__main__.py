import sys

from airflow_rdb2mongo.cli.main import main

sys.exit(main())
