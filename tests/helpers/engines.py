"""Real databases for the tests: each takes a DataFrame as a table, and runs a query on it."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _result(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def _rows(frame):
    """Return plain Python values, with None for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


class DuckDB:
    dialect = "duckdb"

    def __init__(self):
        self.connection = pytest.importorskip("duckdb").connect(config={"threads": 1})
        self.connection.execute("SET TimeZone = 'Asia/Tokyo'")  # which must not matter

    def load(self, frame, table="data"):
        self.connection.register("source frame", frame)
        self.connection.execute(f'CREATE OR REPLACE TABLE {quoted(table)} AS FROM "source frame"')

    def run(self, query):
        return _result(self.connection.execute(query))


class SQLite:
    dialect = "sqlite"

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def load(self, frame, table="data"):
        frame.to_sql(table, self.connection, index=False, if_exists="replace")

    def run(self, query):
        return _result(self.connection.execute(query))


class Postgres:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")

    def load(self, frame, table="data"):
        columns = ", ".join(f"{quoted(name)} {self._type(frame[name])}" for name in frame)
        self.connection.execute(
            f"DROP TABLE IF EXISTS {quoted(table)}; CREATE TABLE {quoted(table)} ({columns})"
        )
        with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in _rows(frame):
                copy.write_row(row)

    def run(self, query):
        return _result(self.connection.execute(query))

    @staticmethod
    def _type(column):
        if column.dtype.kind == "M":
            return "timestamp" if column.dt.tz is None else "timestamptz"
        if column.dtype.kind == "f":
            return "real" if column.dtype.itemsize == 4 else "double precision"
        held = pd.api.types.infer_dtype(column.dropna().astype(object))
        return {"integer": "bigint", "boolean": "boolean", "timedelta": "interval", "date": "date"}.get(
            held, "text"
        )


@contextmanager
def postgres():
    """Start a server that listens only on a socket in a temporary folder."""
    psycopg = pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--no-sync", "--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale")
        options = f"-c listen_addresses='' -c unix_socket_directories='{folder}' -c fsync=off -p 5432"
        call("pg_ctl", "--wait", "-l", f"{folder}/log", "-o", options, "start")
        try:
            address = {"host": folder, "port": 5432, "user": "tests", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield Postgres(connection)
        finally:
            call("pg_ctl", "--wait", "--mode=immediate", "stop")
