"""Which way a metric is better."""


def is_maximised(metric: str) -> bool:
    """
    >>> is_maximised("inception_score"), is_maximised("fid")
    (True, False)
    """
    return metric.endswith(("score", "accuracy", "modes_covered"))
