"""`pposcope share`: prints or revokes the read-only link."""

from pathlib import Path

from ppo_server.cli.terminal import print_notice, print_result
from ppo_server.client import Client


def print_link(data: Path | None) -> None:
    print_result(Client(data).create_read_only_link())
    print_notice("Anyone with this link can watch every run. Revoke it: pposcope share --revoke")


def revoke_link(data: Path | None) -> None:
    with Client.hosted(data, warm=False) as client:
        client.revoke_read_only_link()
    print_notice("No read-only link is valid now.")
