"""`procfab ui`."""

import os
from contextlib import suppress

import click

from procfab.cli.errors import Error
from procfab.cli.session import Session, connected
from procfab.cli.terminal import as_json, remark, say


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="On 127.0.0.1. Default: any free one.")
@click.option("--no-open", is_flag=True, help="Only print the URL.")
@connected
def ui(session: Session, /, port: int | None, no_open: bool) -> None:
    """Open the web console, as the user of the kubeconfig.

    It is served on this machine until Ctrl-C. The URL that is printed works once.
    """
    import asyncio
    import socket
    import threading
    import webbrowser

    from procfab.cli.loopback import serve

    def ready(url: str) -> None:
        say(as_json({"url": url}, None) if session.wants_json else url)
        remark("The console is at this URL, which works once. Ctrl-C ends it.")
        if not no_open:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise Error(f"cannot listen on port {port or 0}: {cause}; give another --port, or none") from None
    with listener, suppress(KeyboardInterrupt):
        session.api.require_console()
        asyncio.run(serve(listener, session.kubernetes, session.api, ready))
