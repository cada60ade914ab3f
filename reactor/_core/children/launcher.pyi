from reactor._core.children.plan import Plan

def launch(wanted: Plan) -> tuple[int, str]:
    """Starts the program, and watches nothing. Returns the pid, or else -errno and the step that failed."""
