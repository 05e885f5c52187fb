"""What reaches a client's socket when writes are held back."""

import json
import socket
from http.client import HTTPResponse

import pytest

from tests.support.service import frame

BODY = b'{"rows": [[4]]}'


@pytest.fixture(scope="module")
def head(api):
    model = api.train(frame(range(20), range(0, 40, 2)), target="y")
    api.predict(model, [[1]])
    path = f"/v1/models/{model['name']}/predict"
    return f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(BODY)}\r\n".encode()


@pytest.fixture
def client(api):
    with socket.create_connection((api.base_url.host, api.base_url.port), 60) as connection:
        yield connection


def predictions(client):
    with HTTPResponse(client) as response:
        response.begin()
        return json.load(response)["predictions"]


def test_a_client_that_closes_its_sending_side_is_answered(client, head):
    client.sendall(head + b"\r\n" + BODY)
    client.shutdown(socket.SHUT_WR)
    assert predictions(client) == pytest.approx([8])
    assert client.recv(1) == b""


def test_a_request_that_is_cut_short_is_dropped(client, head):
    client.sendall(head + b"\r\n" + BODY[:-1])
    client.shutdown(socket.SHUT_WR)
    assert client.recv(1) == b""


def test_a_lone_write_is_not_held_for_another(client, head):
    client.sendall(head + b"Expect: 100-continue\r\n\r\n")
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(BODY)
    assert predictions(client) == pytest.approx([8])
