"""What a reply's finish reason means. It is kept in the server's own word."""

ABORTED = "aborted"  # The reply ended with no reason given, or its caller left.
ERROR = "error"
_COMPLETE = {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence"}


def is_complete(finish: str) -> bool:
    """Whether the model said all that it had to say."""
    return finish.lower() in _COMPLETE


def is_whole(finish: str) -> bool:
    """Whether it is all the reply that the request allows, so that it can be given again."""
    return finish == "length" or is_complete(finish)


def is_cut(finish: str) -> bool:
    """Whether a reply came, but a limit, a filter or a fault ended it early."""
    return finish != ERROR and not is_complete(finish)


def is_broken_off(finish: str) -> bool:
    """Whether the server gave up, so that the same request may yet succeed."""
    return finish in (ABORTED, "abort", ERROR)
