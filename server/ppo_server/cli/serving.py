"""`pposcope serve`."""

import gc
import sys
from contextlib import ExitStack
from threading import Thread
from urllib.parse import quote

from ppo_server.cli.browser import open_signed_in
from ppo_server.cli.imports import print_import_problems
from ppo_server.cli.terminal import print_notice, print_result
from ppo_server.runtime import hosting
from ppo_server.runtime.options import ServerOptions
from pposcope.discovery import ServerAddress

STARTUP_SWITCH_SECONDS = 0.0002


def serve(options: ServerOptions, open_browser: bool) -> None:
    def print_address(address: ServerAddress) -> None:
        print_result(f"PPO Scope is at {address.link}")
        if options.root_path or options.allowed_origins:
            origin = next(iter(options.allowed_origins), "")
            link = f"{origin}{quote(options.root_path)}/?token={quote(address.token)}"
            print_result(f"Through your proxy, it is at {link}")
        print_result(f"Runs are stored in {options.data_directory.path}. Ctrl-C ends it.")
        if address.imports:
            # In a thread, because this callback blocks the server's event loop.
            Thread(target=print_import_problems, args=[address], daemon=True).start()
        if open_browser:
            try:
                cleanup.enter_context(open_signed_in(options.data_directory, address.link))
            except OSError as error:
                print_notice(f"Cannot open a browser ({error}). Open the link above.")

    def restore_interpreter() -> None:
        sys.setswitchinterval(switch_interval)
        gc.freeze()
        gc.enable()

    # The thread that imports the routes would otherwise delay each read of a page file by 5 ms.
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(STARTUP_SWITCH_SECONDS)
    # Nearly all that start-up allocates lasts until exit, so collecting it only costs time.
    gc.disable()
    with ExitStack() as cleanup:
        hosting.serve(options, print_address, on_loaded=restore_interpreter)
