def receive(fd: int, is_socket: bool, most: int) -> bytes | None:
    """Reads through one reused buffer. Returns b"" at the end, and None if it would block."""

def transmit(fd: int, is_socket: bool, data: bytes | bytearray | memoryview) -> int:
    """Returns how much was written: 0 if it would block."""
