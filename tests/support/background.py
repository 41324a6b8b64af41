import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor


@contextlib.contextmanager
def repeating(step, every):
    """Call `step` over and over on a thread, for the length of a `with` block. Its error is raised at the end."""
    stopping = threading.Event()

    def run():
        while not stopping.wait(every):
            step()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            stopping.set()
            running.result()
