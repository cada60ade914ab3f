"""Children: the process-wide table, each loop's reaper, `spawn`, `Child` and `Orphans`."""
