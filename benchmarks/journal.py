"""What a retune on every update costs, by the journal's length. It should not grow with it."""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.support.server import Server

UPDATE_COUNT = 300


def measure_retunes(server: Server, entry_count: int) -> tuple[float, int]:
    """Returns the process time of server and worker per retuned update, and a reply's bytes."""

    def read_process_seconds() -> float:
        processes = psutil.Process(server.process.pid), *server.find_workers()
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    api = server.api
    journal = [{"from_update": n + 1, "changes": {"gamma": 0.9}} for n in range(entry_count)]
    run_id = api.start_run(journal=journal, n_steps=2, batch_size=2, n_epochs=1)
    api.wait_for_run(run_id, update=entry_count + 1)
    api.send_command(run_id, "pause")
    update = api.wait_for_run(run_id, "paused")["update"]
    start_seconds = read_process_seconds()
    with server.open_stream(max_queue=None):
        for step in range(1, UPDATE_COUNT + 1):
            reply = api.post(f"/api/runs/{run_id}/retune", json={"clip_range": 0.1 + step / 1000})
            reply.raise_for_status()
            api.send_command(run_id, "step")
            time.sleep(0.02)
            api.wait_for_run(run_id, "paused", update + step)
    seconds = read_process_seconds() - start_seconds
    api.request_json("DELETE", f"/api/runs/{run_id}")
    return seconds / UPDATE_COUNT, len(reply.content)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[200, 1000, 9_600])
    options = parser.parse_args()
    print("| journal entries | process time of a retune and a step | reply |\n|---|---|---|")
    with TemporaryDirectory() as directory:
        server = Server(Path(directory, "data"), "--cores", "1", imports=[]).start()
        try:
            for entry_count in options.entries:
                seconds, size = measure_retunes(server, entry_count)
                print(f"| {entry_count:,} | {seconds * 1000:.1f} ms | {size:,} bytes |", flush=True)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
