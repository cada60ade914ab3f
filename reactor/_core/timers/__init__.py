"""Timers: a heap and a timerfd for each clock, and `Timer`."""
