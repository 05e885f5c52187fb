"""Ties a child process to its parent, which neither uvicorn nor pebble does."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, name="parent watch", daemon=True).start()
