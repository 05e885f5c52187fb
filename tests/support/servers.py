"""Real PostgreSQL, S3 and Dask servers on free loopback ports. A missing program skips the test."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.support.service import free_port, fresh_name

PROJECT = Path(__file__).parents[2]
PASSWORD = "test-only-password"
_START_SECONDS = 90


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or pytest.skip(f"`{name}` is not installed")


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Server:
    """A process with a temporary folder of its own, which it keeps over `stop` and `start`."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="fitserve-test-"))
        self.process = None

    def launch(self, command, **options):
        with (self.folder / "log").open("ab") as log:
            options = {"cwd": self.folder, "stdout": log, "stderr": log} | options
            return subprocess.Popen(list(map(str, command)), start_new_session=True, **options)

    def wait_until(self, works):
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(OSError, httpx.TransportError, psycopg.OperationalError):
                if works():
                    return
            time.sleep(0.1)
        raise RuntimeError(f"it did not start:\n{(self.folder / 'log').read_text()[-3000:]}")

    def stop(self):
        if self.process:
            kill(self.process)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Postgres(Server):
    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = Path(program("initdb", *debian)).resolve().parent
        super().__init__()
        self.port = free_port()
        self._server = f"fitserve:{PASSWORD}@127.0.0.1:{self.port}"
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self.folder, **self._user)

    def start(self):
        if not (self.folder / "data").exists():
            self._initialise()
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port]
        command += ["-c", "unix_socket_directories=", "-c", "max_connections=300"]
        self.process = self.launch(command, **self._user)
        self.wait_until(lambda: self.execute("SELECT 1"))

    def _initialise(self):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        command = [self._programs / "initdb", "-D", "data", "-U", "fitserve", "--no-sync"]
        command += ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C"]
        # As on most servers, text does not sort by its bytes.
        command += ["--locale-provider=icu", "--icu-locale=en"]
        assert self.launch(command, **self._user).wait() == 0, (self.folder / "log").read_text()

    def stop(self):
        """Without a checkpoint, as in a crash."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def execute(self, statement, database="postgres"):
        address = f"postgresql://{self._server}/{database}"
        with psycopg.connect(address, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def settings(self):
        """For `Service`: a new, empty database."""
        name = fresh_name("test")
        self.execute(f'CREATE DATABASE "{name}"')
        return {"database_url": f"postgresql+psycopg://{self._server}/{name}"}


class S3(Server):
    """SeaweedFS. A process that is to use it needs `environment`."""

    def __init__(self):
        self._program = program("weed")
        super().__init__()
        parts = ("master", "volume", "filer", "s3")
        options = [f"{part}.{port}" for part in parts for port in ("port", "port.grpc")]
        self._ports = dict(zip(options, free_ports(len(options)), strict=True))
        self.url = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test-only-key",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
        }

    def start(self):
        command = [self._program, "server", "-dir=.", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0"]
        command += ["-filer.localSocket=filer.socket", "-s3.localSocket=s3.socket"]
        command += [f"-{option}={port}" for option, port in self._ports.items()]
        self.process = self.launch(command, env=os.environ | self.environment)
        self.wait_until(self._stores)

    def _stores(self):
        """The filer makes the bucket, as a folder, for the first file that it is given."""
        filer = f"http://127.0.0.1:{self._ports['filer.port']}"
        stored = httpx.put(f"{filer}/buckets/fitserve/started", content=b".", timeout=30)
        # A first write that finds no volume waits a quarter of a minute for one.
        master = f"http://127.0.0.1:{self._ports['master.port']}"
        grown = httpx.get(f"{master}/vol/grow?collection=fitserve&count=1", timeout=30)
        return stored.is_success and grown.is_success and httpx.get(f"{self.url}/status").is_success

    def stop(self):
        super().stop()
        for port in self._ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()

    def settings(self):
        """For `Service`: a new, empty place in the bucket."""
        url = f"s3://fitserve/{fresh_name('test')}"
        return {"storage_url": url, "environment": self.environment}


class Dask(Server):
    """A scheduler at `address`, and one-thread `workers`, which are processes."""

    def __init__(self, workers=2, environment=()):
        super().__init__()
        self.port = free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.workers = []
        self._count = workers
        self._environment = os.environ | {"PYTHONPATH": str(PROJECT)} | dict(environment)

    def start(self):
        self.process = self._command("scheduler", "--port", self.port)
        for _ in range(self._count):
            self.add_worker()
        self.wait_until(lambda: self.joined() == self._count)

    def add_worker(self):
        self.workers.append(self._command("worker", self.address, "--nthreads=1", "--no-nanny"))

    def joined(self):
        return (self.folder / "log").read_text().count("Registered to:")

    def _command(self, *arguments):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local]
        environment = self._environment | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        return self.launch(command, env=environment)

    def stop(self):
        while self.workers:
            kill(self.workers.pop())
        super().stop()

    def settings(self):
        return {"dask_scheduler": self.address}
