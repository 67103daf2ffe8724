import json
import socket as sockets
from contextlib import ExitStack

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

import pposcope
from ppo_server.limits import MAX_MESSAGE_BYTES
from ppo_server.schemas.stream import RecordsMessage, RunsMessage
from tests.support.server import TIMEOUT_SECONDS


def receive_messages(socket, kind):
    while True:
        if (message := json.loads(socket.recv(TIMEOUT_SECONDS)))["type"] == kind:
            yield message


def read_through(socket, update):
    records = []
    while not records or records[-1]["update"] < update:
        records += next(receive_messages(socket, "records"))["records"]
    return records


def test_compact_patches_rebuild_every_run(server, api):
    api.train_run(1, env="Walk-v0", env_kwargs={"after": 1})
    api.train_run(1, env="Walk-v0", env_kwargs={"after": True})
    with pposcope.attach(config={"seed": 1}, data=server.data_directory):
        pass
    api.train_run(1, gamma=0.9)
    with server.open_stream("?compact=true") as stream:
        patches = json.loads(stream.recv())["patches"]
    run, rebuilt = {}, []
    for patch in patches:
        merged = {name: run[name] | entries for name, entries in patch["merged"].items()}
        run = run | patch["replaced"] | merged
        rebuilt.append(run)
    expected = api.request_json("GET", "/api/runs")
    assert len(rebuilt) == len(expected)
    assert json.dumps(rebuilt[-4:], sort_keys=True) == json.dumps(expected[-4:], sort_keys=True)


def test_history_then_live_records_have_no_gap_or_repeat_across_reconnects(server, api):
    run = api.start_run()
    api.wait_for_run(run, update=520)
    received = []
    for _ in range(4):
        with server.open_stream() as socket:
            watch = json.dumps({"after": {run: len(received)}})
            socket.send(watch)
            received += read_through(socket, api.get_run(run)["update"] + 5)
            socket.send(watch)  # As when the page ticks another run while records are on their way.
            received += read_through(socket, len(received) + 5)
    api.send_command(run, "stop")
    stored = api.get_records(run)[: len(received)]
    assert [record["update"] for record in received] == [*range(1, len(received) + 1)]
    assert [record["scalars"] for record in received] == [record["scalars"] for record in stored]
    assert received[-1] == stored[-1]


def test_every_change_to_the_runs_is_sent_in_the_declared_shapes(server, api):
    old = api.train_run(2)
    with server.open_stream() as socket:
        first = RunsMessage.model_validate_json(socket.recv(TIMEOUT_SECONDS))
        assert first.complete
        assert old in [run.id for run in first.runs]
        socket.send(json.dumps({"after": {old: 1, "no-such-run": 0}}))
        [record] = RecordsMessage.model_validate(next(receive_messages(socket, "records"))).records
        assert record.update == 2
        assert sum(record.histograms.advantages.counts) == 32
        new = api.start_run(3)
        changes = receive_messages(socket, "runs")
        assert any(
            (run["id"], run["status"], run["update"]) == (new, "finished", 3)
            for message in changes
            for run in message["runs"]
        )
        api.request_json("DELETE", f"/api/runs/{old}")
        assert any(message["deleted"] == [old] for message in changes)


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        ("nonsense", 1008),
        (b"\x00", 1008),
        ('{"after": {"a": -1}}', 1008),
        ("[" * 5000, 1008),
        ("x" * (MAX_MESSAGE_BYTES + 1), 1009),
    ],
    ids=["text", "bytes", "negative", "nested", "large"],
)
def test_a_bad_message_closes_only_its_connection(server, sent, code):
    with server.open_stream() as socket:
        socket.send(sent)
        with pytest.raises(ConnectionClosed) as closed:
            next(receive_messages(socket, "records"))
    assert closed.value.rcvd.code == code


@pytest.mark.slow
def test_clients_that_stop_reading_block_no_other_client(private_server, soak):
    server = private_server()
    api, process = server.api, psutil.Process(server.process.pid)
    run = api.start_run(n_steps=8, batch_size=8, n_epochs=1)
    watch = json.dumps({"after": {run: 0}})
    with ExitStack() as stack:
        clients = []
        for index in range(50):
            raw_socket = sockets.socket()
            raw_socket.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
            raw_socket.connect(("127.0.0.1", server.port))
            options = {"max_queue": None if index < 5 else 1, "ping_interval": None}
            clients.append(
                stack.enter_context(server.open_stream(sock=raw_socket, close_timeout=0, **options))
            )
            clients[-1].send(watch)
        # By then each of the stalled clients is owed more than any socket's buffers hold.
        updates, reader = (60_000 if soak else 6000), clients[0]
        first = read_through(reader, updates // 2)
        memory = process.memory_info().rss
        rest = read_through(reader, updates)
        assert [record["update"] for record in first + rest][:updates] == [*range(1, updates + 1)]
        assert process.memory_info().rss - memory < 40 * 2**20
        assert server.stop() == 0
    assert "Traceback" not in server.log.read_text()
