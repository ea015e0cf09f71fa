"""The server as an application of Ray Serve. Each replica follows the run's folder by itself."""

import os
import signal
import threading
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import ray

from transgnn.cluster.connect import connected, resolve_address
from transgnn.config.schema import Config
from transgnn.errors import InputError, RunError
from transgnn.execution.apart import first_line
from transgnn.serving.guard import TOKEN, is_loopback

NAME = "transgnn"
AT_A_REPLICA, AIMED_AT, WAITING = 64, 4, 256  # requests
# Ray kills a proxy that takes 15 seconds to start, as one does on a busy machine.
PATIENCE = {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60"}


def application(args: Mapping[str, Any]) -> Any:
    """Build it from `run`, and any `min_replicas`, `max_replicas`, `cpus` and `gpus` of each.

    A RayService names this function.
    """
    serve, url = _serve(), str(args["run"])

    @serve.ingress(lambda: _app(url))  # a plain function is called in the replica
    class Replica:
        pass

    resources = {"num_cpus": args.get("cpus", 1), "num_gpus": args.get("gpus", 0)}
    scaling = {x: int(args.get(x, 1)) for x in ("min_replicas", "max_replicas")}
    token = {"env_vars": {TOKEN: args["token"]}} if args.get("token") else None
    return serve.deployment(
        Replica,
        name=NAME,
        autoscaling_config=scaling | {"target_ongoing_requests": AIMED_AT},
        max_ongoing_requests=AT_A_REPLICA,
        max_queued_requests=WAITING,
        ray_actor_options=resources | ({"runtime_env": token} if token else {}),
        logging_config={"enable_access_log": False},
    ).bind()


def _app(url: str) -> Any:
    from transgnn.serving.app import Service, make_app

    if is_loopback(address := ray.util.get_node_ip_address()):
        # Or the replica's own gRPC server, which starts next, would listen on every interface.
        from ray._common.tls_utils import add_port_to_grpc_server as add_port

        replica: Any = import_module("ray.serve._private.replica")
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, f"{address}:0")
    return make_app(Service(url))


def _serve() -> Any:
    try:
        from ray import serve
    except ImportError:
        raise InputError(
            "serving on a cluster needs Ray Serve.\n"
            'Install the extra "serve" of transgnn-pipeline, on every node.'
        ) from None
    return serve


def serve_on_ray(
    config: Config,
    url: str,
    host: str,
    port: int,
    replicas: tuple[int, int],
    on_ready: Callable[[], None],
) -> None:
    """Serve until this process is told to stop, and then take the application down."""
    serve, wanted, stopped = _serve(), config.cluster.export, threading.Event()
    if not port:
        raise InputError("a cluster cannot choose a free port.\nPass --port.")
    with connected(resolve_address(config), replicas[0], config.train.device):
        has_gpus = (
            ray.cluster_resources().get("GPU", 0) >= replicas[0] and config.train.device != "cpu"
        )
        args = {
            "run": url,
            "min_replicas": replicas[0],
            "max_replicas": replicas[1],
            "cpus": 1 if wanted.cpus == "auto" else wanted.cpus,
            "gpus": int(has_gpus) if wanted.gpus == "auto" else wanted.gpus,
            "token": os.environ.get(TOKEN),
        }
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: stopped.set())
        try:
            serve.start(
                http_options={"host": host, "port": port},
                logging_config={"log_level": "WARNING"},
                controller_options={"runtime_env": {"env_vars": PATIENCE}},
            )
            serve.run(application(args), name=NAME, route_prefix="/")
            on_ready()
            stopped.wait()
        except (RuntimeError, TimeoutError, ray.exceptions.RayError) as error:
            raise RunError(
                f"Ray Serve did not start ({first_line(error)}).\nTry without a cluster."
            ) from None
        finally:
            serve.delete(NAME)
