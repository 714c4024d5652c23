"""What a lesson says of each step, as data that its notebook checks."""

from typing import Any

from workbench.engine.forks.observation import Observed

Claims = dict[str, dict[str, Any]]  # by the address of each execution


def of(observed: list[Observed]) -> Claims:
    return {
        str(each.execution.address): {
            "reads": sorted(each.reading.values),
            "runs": each.is_complete,
            "writes the same": each.is_same,
            "routes": {route.router: route.answer for route in each.routes},
        }
        for each in observed
    }


def first_change(claims: Claims, observed: list[Observed]) -> str | None:
    """In words. What did not repeat when the lesson was made, such as a time, is not held to."""
    now = of(observed)
    for each in observed:
        address, execution = str(each.execution.address), each.execution
        then, found = claims[address], now[address]
        if then["runs"] and not found["runs"]:
            change = "now fails, or sends another prompt, model or tool call"
        elif then["reads"] != found["reads"]:
            change = f"now reads {found['reads']}, and not {then['reads']}"
        elif then["writes the same"] and not found["writes the same"]:
            change = "now writes something else"
        elif _routes_differ(then["routes"], found["routes"]):
            change = "is now followed by another route"
        else:
            continue
        return f"In step {execution.step}, {execution.node!r} {change}."
    return None


def _routes_differ(then: dict[str, str | None], now: dict[str, str | None]) -> bool:
    return then.keys() != now.keys() or any(key and key != now[name] for name, key in then.items())
