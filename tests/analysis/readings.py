"""Reads the text of a hint as a person would, with the variables of a real run."""

import ast
import re

import torch

AXIS = re.compile(r"([A-Za-z_][\w.]*)\.(-?\d+)")
MOST_READINGS = 12  # of one assignment


def shape_of(value):
    if isinstance(value, list | tuple):
        return len(value), *(shape_of(value[0]) if value else ())
    return getattr(value, "shape", ())


class Reader:
    def __init__(self, filename, hints):
        self.filename = filename
        self.hints = hints  # for each place, some shapes as text
        self.arguments = {}  # by frame: the shapes that it was called with
        self.words = {}  # by frame: what the words of patterns and annotations have stood for
        self.built_with = {}  # by object and class: the variables of its constructor
        self.readings = {}
        self.formulas = set()  # those that were evaluated, with their places
        self.wrong = set()

    def enter(self, frame):
        given = frame.f_locals.items()
        self.arguments[id(frame)] = {name: shape_of(value) for name, value in given}
        self.words[id(frame)] = {}

    def built(self, frame):
        variables = dict(frame.f_locals)
        self.built_with.setdefault(id(variables.get("self")), []).insert(0, variables)

    def check(self, place, tensor, frame):
        self.readings[place] = self.readings.get(place, 0) + 1
        for text in self.hints.get(place, ()) if self.readings[place] <= MOST_READINGS else ():
            if not self.holds(place, text, tuple(tensor.shape), frame):
                self.wrong.add(f"{place} {text} is {list(tensor.shape)}")

    def holds(self, place, text, shape, frame):
        axes = ast.parse(AXIS.sub(r"_axis_('\1', \2)", text.replace("?", "None")), mode="eval")
        axes = [ast.unparse(axis) for axis in axes.body.elts]
        if "..." in axes:
            at = axes.index("...")
            axes[at : at + 1] = ["None"] * max(len(shape) - len(axes) + 1, 0)
        if len(axes) != len(shape):
            return False
        for axis, size in zip(axes, shape, strict=True):
            try:
                value = eval(axis, {"min": min, "max": max}, Names(self, frame))
            except NameError:
                if not axis.isidentifier():
                    continue
                value = self.words.setdefault(id(frame), {}).setdefault(axis, size)
            if value is not None and value != size:
                return False
            if value is not None and not axis.isdecimal():
                self.formulas.add((place, axis))
        return True


class Names:
    def __init__(self, reader, frame):
        self.reader = reader
        self.frame = frame

    def axis(self, name, index):
        given = self.reader.arguments.get(id(self.frame), {})
        shape = given[name] if name in given else shape_of(eval(name, {}, self.frame.f_locals))
        return shape[index] if -len(shape) <= index < len(shape) else -1

    def __getitem__(self, name):
        if name in ("_axis_", "self"):
            return self.axis if name == "_axis_" else self.frame.f_locals[name]
        frame = self.frame
        while frame is not None:
            if frame.f_code.co_filename == self.reader.filename:
                for variables in self.holders(frame):
                    value = variables.get(name)
                    if type(value) is int or (torch.is_tensor(value) and not value.shape):
                        return int(value)
            frame = frame.f_back
        raise KeyError(name)

    def holders(self, frame):
        own = frame.f_locals.get("self")
        holders = [frame.f_locals, getattr(own, "__dict__", {})]
        holders += self.reader.built_with.get(id(own), [])
        yield from holders
        for value in (value for variables in holders for value in list(variables.values())):
            if isinstance(value, dict):
                yield value
            elif not isinstance(value, torch.nn.Module | type(torch)):
                yield getattr(value, "__dict__", {})
        yield self.reader.words.get(id(frame), {})
