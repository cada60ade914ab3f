"""Path, Directory and Tail, on one inotify descriptor for each loop. Start with watcher.py."""
