"""What docker-compose.yml says, as Compose itself reads it."""

import json
import os
import subprocess

from tests.support.servers import PROJECT, program

SECRETS = ("POSTGRES_PASSWORD", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD")


def services(*options):
    command = [program("docker-compose"), "--env-file", os.devnull, *options, "config"]
    done = subprocess.run(
        [*command, "--format=json"], cwd=PROJECT, env={}, capture_output=True, check=True
    )
    assert done.stderr == b""
    return json.loads(done.stdout)["services"]


def test_the_default_service_stands_alone_and_needs_no_variable():
    assert list(services()) == ["fitserve"]


def test_a_cluster_publishes_only_its_api_and_has_no_default_secret():
    cluster = services("--profile", "cluster")
    published = {name: each["ports"] for name, each in cluster.items() if "ports" in each}
    assert published.keys() == {"fitserve", "api-1", "api-2"}
    assert {port["host_ip"] for ports in published.values() for port in ports} == {"127.0.0.1"}
    assert all("healthcheck" in cluster[name] for name in cluster.keys() - published.keys())
    assert not [name for name in published if "dask" in cluster[name]["networks"]]
    given = [each.get("environment", {}) for each in cluster.values()]
    assert {each[name] for each in given for name in SECRETS if name in each} == {""}


def test_the_s3_store_will_not_start_without_keys():
    s3 = services("--profile", "cluster")["s3"]
    command = ["/bin/sh", "-c", s3["command"][0].replace("$$", "$")]
    # With nothing on the path, a broken check could start no server.
    environment = s3["environment"] | {"PATH": os.devnull}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "set S3_ACCESS_KEY" in done.stderr
