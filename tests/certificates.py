"""A certificate for localhost, from an authority that exists only for this process."""

import ssl
from functools import cache

import trustme


@cache
def issued():
    authority = trustme.CA()
    return authority, authority.issue_cert("localhost", "127.0.0.1", "::1")


def contexts():
    """A server's context, and a client's that trusts it."""
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    issued()[1].configure_cert(server)
    issued()[0].configure_trust(client)
    return server, client
