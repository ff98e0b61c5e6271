"""Real databases for the tests: each takes a DataFrame or a CSV file as a table, and runs a query on it."""

import csv
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _declared(types, quote=quoted):
    return ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())


def _backticked(name):
    return "`" + name.replace("`", "``") + "`"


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

    def load_csv(self, path, types):
        """Load a file as the table `data`. An engine that infers types, or has none, ignores `types`."""
        self.connection.execute("CREATE OR REPLACE TABLE data AS FROM read_csv(?)", [str(path)])

    def execute(self, statement):
        self.connection.execute(statement)

    def run(self, query):
        return _result(self.connection.execute(query))


class SQLite:
    dialect = "sqlite"

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def load(self, frame, table="data"):
        frame.to_sql(table, self.connection, index=False, if_exists="replace")

    def load_csv(self, path, types):
        """Do as the shell's .import does, which stores every cell as text unless its column has a type."""
        self.execute("DROP TABLE IF EXISTS data")
        self.execute(f"CREATE TABLE data ({_declared(types)})")
        rows = list(csv.reader(path.read_text().splitlines()))[1:]
        self.connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(types))})", rows)

    def execute(self, statement):
        self.connection.execute(statement)

    def run(self, query):
        return _result(self.connection.execute(query))


class Postgres:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")

    def load(self, frame, table="data"):
        columns = ", ".join(f"{quoted(name)} {self._type(frame[name])}" for name in frame)
        with self.connection.transaction():  # in a table of its own transaction, the rows stay in order
            self.execute(f"DROP TABLE IF EXISTS {quoted(table)}; CREATE TABLE {quoted(table)} ({columns})")
            with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in _rows(frame):
                    copy.write_row(row)

    def load_csv(self, path, types):
        self.execute(f"DROP TABLE IF EXISTS data; CREATE TABLE data ({_declared(types)})")
        with self.connection.cursor().copy("COPY data FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(path.read_bytes())

    def execute(self, statement):
        self.connection.execute(statement)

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


class MariaDB:
    dialect = "mysql"

    def __init__(self, connection):
        self.cursor = connection.cursor()
        self.execute("CREATE DATABASE main CHARACTER SET utf8mb4")  # whose collation ignores case and accents
        self.execute("USE main")
        self.execute("SET time_zone = '+00:00'")

    def load(self, frame, table="data"):
        """Times with a zone are stored in UTC."""
        frame = frame.apply(
            lambda column: column.dt.tz_convert(None) if hasattr(column.dtype, "tz") else column
        )
        names = {"timestamp": "datetime(6)", "real": "float"}
        types = {name: names.get(kind := Postgres._type(frame[name]), kind) for name in frame}
        self.execute(f"CREATE OR REPLACE TABLE {_backticked(table)} ({_declared(types, _backticked)})")
        rows = (self.cursor.mogrify(f"({', '.join(['%s'] * len(row))})", row) for row in _rows(frame))
        self.execute(f"INSERT INTO {_backticked(table)} VALUES {', '.join(rows)}")

    def load_csv(self, path, types):
        """Without NULLIF, LOAD DATA stores an empty cell as 0. Its booleans are numbers, so yes is text."""
        types = {name: {"boolean": "text", "timestamp": "datetime"}.get(t, t) for name, t in types.items()}
        self.execute(f"CREATE OR REPLACE TABLE data ({_declared(types, _backticked)})")
        variables = ", ".join(f"@v{i}" for i in range(len(types)))
        cells = ", ".join(f"{_backticked(name)} = NULLIF(@v{i}, '')" for i, name in enumerate(types))
        self.execute(
            f"LOAD DATA INFILE '{path}' INTO TABLE data CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' "
            f"OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES ({variables}) SET {cells}"
        )

    def execute(self, statement):
        self.cursor.execute(statement)

    def run(self, query):
        self.execute(query)
        return pd.DataFrame(list(self.cursor.fetchall()), columns=[c[0] for c in self.cursor.description])


class ClickHouse:
    dialect = "clickhouse"

    def __init__(self, session, folder):
        self.session, self.folder = session, folder
        self.execute("SET session_timezone = 'Asia/Tokyo', max_threads = 1")

    def load(self, frame, table="data"):
        frame.to_parquet(path := Path(self.folder, "table.parquet"), index=False)
        self._create(table, path)

    def load_csv(self, path, types):
        # Left to itself, it takes 4/6/2028 for the fourth of June, even in a column that has 3/31/2028.
        hints = ", ".join(f"{name} Nullable(String)" for name, kind in types.items() if kind == "text")
        self._create("data", path, f"SETTINGS schema_inference_hints = '{hints}'")

    def _create(self, table, path, settings=""):
        rows = f"SELECT * FROM file('{path}') {settings}"
        self.execute(f"CREATE OR REPLACE TABLE {quoted(table)} ENGINE = Memory AS {rows}")

    def execute(self, statement):
        self.session.query(statement)

    def run(self, query):
        result = pa.ipc.open_file(self.session.query(query, "Arrow").bytes()).read_all()
        return pd.DataFrame(result.to_pydict())


DIALECTS = ("duckdb", "sqlite", "postgres", "mysql", "clickhouse")


def started(dialect):
    """Return a context manager that gives the engine for a dialect."""
    if dialect in ("duckdb", "sqlite"):
        return nullcontext(DuckDB() if dialect == "duckdb" else SQLite())
    return {"postgres": postgres, "mysql": mariadb, "clickhouse": clickhouse}[dialect]()


@contextmanager
def clickhouse():
    """Run ClickHouse in this process."""
    with tempfile.TemporaryDirectory() as folder, pytest.importorskip("chdb.session").Session() as session:
        yield ClickHouse(session, folder)


@contextmanager
def mariadb():
    """Start a server that listens only on a socket in a temporary folder."""
    pymysql = pytest.importorskip("pymysql")
    if (program := shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")) is None:
        pytest.skip("MariaDB is not installed")
    with tempfile.TemporaryDirectory() as folder:
        socket, user = Path(folder, "socket"), ["--user=root"] if os.geteuid() == 0 else []
        # With no accounts, it needs no system tables.
        options = [
            "--skip-networking",
            "--skip-grant-tables",
            "--skip-innodb",
            "--default-storage-engine=MyISAM",
        ]
        command = [program, "--no-defaults", f"--datadir={folder}", f"--socket={socket}", *options, *user]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not socket.exists():
                    time.sleep(0.02)
                time.sleep(0.05)  # between making the socket and listening on it
                with pymysql.connect(unix_socket=str(socket), user="tests", autocommit=True) as connection:
                    yield MariaDB(connection)
            finally:
                server.kill()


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
