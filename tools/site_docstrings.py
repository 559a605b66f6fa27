"""A Griffe extension for the API reference.

It shows `#:` comments and formats examples as code. It leaves out special methods and attributes
that have no text of their own, unless they are the fields of a record.
"""

import itertools

import griffe


class Docstrings(griffe.Extension):
    def on_attribute_instance(self, *, node, attr, agent, **_):
        lines = agent.code.splitlines()
        beside = lines[node.end_lineno - 1].partition("  #: ")[2]
        earlier = (line.strip() for line in reversed(lines[: node.lineno - 1]))
        above = [line[3:] for line in itertools.takewhile(lambda s: s.startswith("#: "), earlier)]
        if text := beside or " ".join(reversed(above)):
            attr.docstring = griffe.Docstring(text, parent=attr)
        elif attr.parent.is_class and "property" not in attr.labels:
            text = attr.parent.docstring.value if attr.parent.docstring else ""
            is_described = "Args:" in text or "Attributes:" in text
            attr.public = False if is_described or agent.current.is_function else None

    def on_instance(self, *, obj, **_):
        if obj.name.startswith("__") and not obj.docstring:
            obj.public = False
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("Example:\n", "Examples:\n")

    def on_class(self, *, cls, **_):
        # Marking is not enough, since a class that a package re-exports forgets the marks.
        for name, member in list(cls.members.items()):
            if member.public is False and name != "__init__":
                cls.del_member(name)
