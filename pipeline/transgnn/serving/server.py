"""Start the server, in this process or on a cluster."""

import os
import socket
from functools import partial

from transgnn.cluster.connect import in_job
from transgnn.config.load import load_config
from transgnn.errors import InputError
from transgnn.monitor.progress import say
from transgnn.serving.guard import require_safe
from transgnn.storage.folder import located
from transgnn.workflow.trained import finished_run

MAX_REPLICAS = 8


def serve(
    run: str | os.PathLike[str],
    *overrides: str,
    host: str = "127.0.0.1",
    port: int = 8000,
    min_replicas: int = 1,
    max_replicas: int = MAX_REPLICAS,
) -> None:
    """Answer over HTTP for the run in a folder, and for any that is published there, until stopped.

    With `cluster.address=...`, Ray Serve runs replicas there. Port 0 takes a free one.
    """
    require_safe(host)
    for key in (x.partition("=")[0] for x in overrides if not x.startswith("cluster.")):
        raise InputError(f"{key} does not apply to serving.\nGive only settings of cluster.")
    if not (0 <= port < 2**16 and 1 <= min_replicas <= max(max_replicas, min_replicas)):
        raise InputError("the port or the number of replicas is out of range.\nCorrect it.")
    url = located(run)
    config = load_config(
        finished_run(url, "the run").config, "train.workers=1", "cluster.address=auto", *overrides
    )
    if config.cluster.address not in ("auto", "none") or (
        config.cluster.address == "auto" and in_job()
    ):
        from transgnn.cluster.serving import serve_on_ray

        if config.cluster.address == "local":
            with _listening(host, port) as free:
                port = free.getsockname()[1]
        serve_on_ray(
            config,
            url,
            host,
            port,
            (min_replicas, max(max_replicas, min_replicas)),
            partial(announce, url, host, port),
        )
        return
    import uvicorn

    from transgnn.serving.app import Service, make_app

    with _listening(host, port) as listener:
        (service := Service(url)).start()
        options = uvicorn.Config(
            make_app(service, is_started=True), log_level="warning", proxy_headers=False
        )
        listener.listen(options.backlog)
        announce(url, host, listener.getsockname()[1])
        uvicorn.Server(options).run([listener])


def announce(url: str, host: str, port: int) -> None:
    say(f"serving {url}")
    print(f"http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)


def _listening(host: str, port: int) -> socket.socket:
    """It is bound before the run is opened, so that a port in use is refused at once."""
    found = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    found.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        found.bind((host, port))
    except OSError as error:
        found.close()
        raise InputError(
            f"{host}:{port} cannot be used ({error.strerror}).\nPass another --port or --host."
        ) from None
    return found
