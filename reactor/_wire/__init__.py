"""One compiled connection, of which asyncio's transports and the service classes are the faces."""
