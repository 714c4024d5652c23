"""How our own calls work on a model that thinks.

Their `num_predict` is meant for the reply, and thinking would use it up. So thinking is off unless
it was asked for, and then it has an allowance of its own. This is done as a request is sent, and
leaves its key alone, so that one recording serves every kind of model.
"""

from workbench.models.protocols.base import Json

ALLOWANCE = 4_096  # tokens


def as_sent(request: Json, thinks_anyway: bool = False) -> Json:
    think = request.get("think") or False
    options = request.get("options") or {}
    if (think or thinks_anyway) and options.get("num_predict", 0) > 0:
        request = request | {
            "options": options | {"num_predict": options["num_predict"] + ALLOWANCE}
        }
    return {**request, "think": think}
