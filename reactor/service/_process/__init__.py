"""Process and its terminal, ProcessExit and RunQueue."""
