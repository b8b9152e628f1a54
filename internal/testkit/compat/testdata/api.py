"""Print how the package in the second directory breaks users of the one in the first."""

import copy
import sys

import griffe


def load(path: str) -> griffe.Object | griffe.Alias:
    package = griffe.load(
        "shuffled", search_paths=[path], allow_inspection=False, resolve_aliases=True
    )
    # Griffe skips a method that has moved to a base class, so each class gets its own copy.
    for exported in package.members.values():
        if exported.is_public and exported.is_class:
            owner = exported.final_target if isinstance(exported, griffe.Alias) else exported
            for name, inherited in list(owner.inherited_members.items()):
                owner.set_member(name, copy.copy(inherited.final_target))
    return package


def main(release: str, today: str) -> None:
    for found in griffe.find_breaking_changes(load(release), load(today)):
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
