"""Addresses, binding, socket files, connect, Listener and Datagram."""
