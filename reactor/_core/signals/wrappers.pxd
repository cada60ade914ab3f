# Compiled, so that no KeyboardInterrupt can come between opening a window and closing it.
