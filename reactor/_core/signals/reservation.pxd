# Compiled, so that no KeyboardInterrupt can leave a reservation half made.
