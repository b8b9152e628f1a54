"""`shuffled send` and `shuffled recv`, written against the first release's Python client.

Usage: peer.py SOURCE send|recv ADDR EXCHANGE INDEX, where SOURCE holds the package.
"""

import sys


def main(source: str, role: str, addr: str, exchange: str, index: str) -> None:
    sys.path.insert(0, source)
    import shuffled

    if not shuffled.__file__.startswith(source):
        sys.exit(f"imported {shuffled.__file__}, which is not in {source}")
    if role == "send":
        with shuffled.Producer(
            exchange, addr=addr, index=int(index), producers=2, consumers=2
        ) as producer:
            for line in sys.stdin:
                producer.send(line.split()[0], line.rstrip("\n").encode())
    else:
        with shuffled.Consumer(exchange, addr=addr, index=int(index)) as consumer:
            for record in consumer:
                sys.stdout.buffer.write(record.value + b"\n")
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
