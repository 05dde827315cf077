"""What if? Move a slider in the browser, and watch the gradient.

It opens a page, served from this machine, with two networks side by side. Its
controls are the flags of `tinyres flow`, and so are its numbers.

    tinyres explore                  until Ctrl-C
    tinyres explore --export site    the same page for a static host: visitors
                                     install nothing
"""

import sys
import threading
import webbrowser
from contextlib import suppress

from tinyres.demos.explorer.export import export
from tinyres.demos.explorer.server import listen
from tinyres.demos.kit import cli, options


def add_arguments(parser: options.Parser) -> None:
    add = parser.add_argument
    add("--no-browser", action="store_true", help="only print the address")
    options.add_count(parser, "--port", 8642, "if it is in use, a free one is taken", 0, 65535)
    add("--backend", choices=("numpy", "cupy"), help="cupy needs an NVIDIA GPU (default numpy)")
    add("--export", metavar="DIR", help="write the page and its Python there; needs npm and pip")


def run(args: options.Flags) -> dict:
    if args.export is not None:
        if args.backend == "cupy":
            raise ValueError("an exported page runs NumPy in the browser: drop --backend cupy")
        return {"folder": str(export(args.export))}
    with suppress(KeyboardInterrupt), listen(args.port, args.device) as server:
        address = f"http://127.0.0.1:{server.server_address[1]}/"
        stream = sys.stderr if args.json else sys.stdout
        print(f"The explorer is at {address} until you press Ctrl-C.", file=stream, flush=True)
        if not args.no_browser:  # in a thread, since some browsers return only when they close
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
    return {}


def show(result: dict) -> None:
    if folder := result.get("folder"):
        print(f"Wrote {folder}\nPut it on any static host, or run `python -m http.server` in it.")


if __name__ == "__main__":
    cli.run_this_file()
