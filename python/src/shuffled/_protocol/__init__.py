"""The protocol's logic, with no sockets, threads or clock: each step is told the time.

A session is one client's state, and has a link for each daemon's address. A link outlives
its connections. The transport moves bytes to and from a connection, and holds a lock over
every step here, unless the step says otherwise.
"""
