"""Tables in a form that `==` can compare."""


def rows(table):
    """Each row without its missing cells, since NaN equals nothing."""
    return [row.dropna().to_dict() for _, row in table.astype(object).iterrows()]
