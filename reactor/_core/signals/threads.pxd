# Compiled, so that looking for a thread runs no Python code: see `atomically`.
