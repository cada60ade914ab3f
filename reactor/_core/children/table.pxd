# Compiled so that no KeyboardInterrupt can come between reaping a child and recording its status.
