"""The sockets and threads beneath the protocol's logic, for blocking and asyncio clients alike."""
