"""The monitor's figures, for Prometheus. Any server reports on all the workers."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from workbench.service.monitor import Monitor


def exposition(monitor: Monitor) -> bytes:
    registry = CollectorRegistry()
    for name, value in monitor.figures(0).iloc[-1].items():
        Gauge(f"workbench_{name}", str(name).replace("_", " "), registry=registry).set(value)
    nodes = Gauge("workbench_node_seconds", "mean seconds", ["pipeline", "node"], registry=registry)
    for row in monitor.nodes.to_dict("records"):
        nodes.labels(row["pipeline"], row["node"]).set(row["seconds"])
    return generate_latest(registry)
