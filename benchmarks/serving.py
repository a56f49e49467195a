"""Time `serve` with 1 and with 16 clients, and watch its memory under too many. It needs Linux."""

import argparse
import itertools
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import numpy as np

from input_pipeline.readers.photo_files import find_photos

_TOO_MANY = 100
_COMMAND = "from caption_core.commands.main import tcic_jax_command as main; main()"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--requests", type=int, default=48, help="of the 16; the 1 sends a quarter")
    parser.add_argument("--floods", type=int, default=3, help=f"of {_TOO_MANY} requests at once")
    args, of_serve = parser.parse_known_args()
    photos = itertools.cycle([path.read_bytes() for path in find_photos(args.photos)[:100]])
    command = [sys.executable, "-c", _COMMAND, "serve", "--port", "0", *of_serve]
    started = time.perf_counter()
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        assert server.stdout
        url = server.stdout.readline().split()[-1]
        print(f"warm after {time.perf_counter() - started:.0f} s")
        client = httpx2.Client(base_url=url, timeout=600, trust_env=False)

        def ask(photo: bytes) -> tuple[int, float]:
            start = time.perf_counter()
            reply = client.post("/caption", files={"photo": photo})
            return reply.status_code, time.perf_counter() - start

        rounds = [(1, args.requests // 4), (16, args.requests), *[(_TOO_MANY,) * 2] * args.floods]
        for clients, count in rounds:
            started = time.perf_counter()
            with ThreadPoolExecutor(clients) as threads:
                status, waits = np.array([*threads.map(ask, itertools.islice(photos, count))]).T
            served, refused = waits[status == 200], waits[status == 503]
            assert len(served) + len(refused) == count
            memory = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            print(
                f"{clients} at once: median {np.median(served):.2f} s, most {served.max():.2f} s, "
                f"{len(served) / (time.perf_counter() - started):.2f} a second; {len(refused)} "
                f"refused within {refused.max(initial=0):.2f} s; {int(memory[0]) / 2**20:.2f} GB"
            )
    finally:
        server.kill()


if __name__ == "__main__":
    main()
