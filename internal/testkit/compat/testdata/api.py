"""Print how the package in the second directory breaks users of the one in the first."""

import sys

import griffe


def main(release: str, today: str) -> None:
    old, new = (
        griffe.load("shuffled", search_paths=[path], allow_inspection=False, resolve_aliases=True)
        for path in (release, today)
    )
    for found in griffe.find_breaking_changes(old, new):
        # Griffe compares the source text of assignments, which says nothing of behaviour.
        if found.kind is griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE:
            continue
        # Private modules may be renamed, so they are left out of the name.
        parts = found.obj.path.split(".")
        name = ".".join(p for p in parts if not p.startswith("_") or p.endswith("__"))
        for value in (found.old_value, found.new_value):
            if isinstance(value, griffe.Parameter):
                name += f"({value.name})"
                break
        print(f"{name}: {found.kind.value}")


if __name__ == "__main__":
    main(*sys.argv[1:])
