def bind() -> None:
    """Makes the exported functions and globals those of the default uloop instance."""
