def launch(
    path: bytes,
    argv: list[bytes],
    env: list[bytes],
    cwd: bytes | None,
    descriptors: list[int],
    group: int,
    new_session: bool,
) -> int:
    """posix_spawn with no signal blocked or ignored. Returns the pid, or -errno."""
