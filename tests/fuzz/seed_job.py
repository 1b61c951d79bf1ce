"""A job with many kinds of block and holder, and little else for a walk to read."""

import collections
import contextvars
import ctypes
import functools
import gc
import os
import sys
import threading
import types
import weakref

import numpy
import torch
from torch import nn


def make(size=256, **options):
    return torch.empty(size, device="cuda", **options)


def hide(thing):
    """From the collector's lists, for good: some objects must not be freed while untracked."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    if gc.is_tracked(thing):
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(thing))


def hide_libraries():
    everything = gc.get_objects()
    for thing in [everything, *everything]:
        hide(thing)
    return id(everything)


def empty_libraries_and_wait():
    """A full walk would take seconds under the sanitizers. Nothing runs after this."""
    names = "__main__", "builtins", "os", "threading", "torch.version"
    kept = {id(vars(sys.modules[name])) for name in names} | {
        id(sys.modules),
        id(threading._active),
    }
    everything = ctypes.cast(libraries, ctypes.py_object).value
    full = [x for x in everything if type(x) in (dict, list, set) and id(x) not in kept]
    rest = [
        {"__module__": x["__module__"]} if type(x) is dict and "__module__" in x else None
        for x in full
    ]
    for container in full:
        hide(container.copy())
    empty, refill = {dict: dict.clear, list: list.clear, set: set.clear}, dict.update
    for container, left in zip(full, rest, strict=True):
        empty[type(container)](container)
        if left:
            refill(container, left)
    del full, rest, everything
    os.write(1, b"READY\n")
    os.read(0, 1)


class Slotted:
    __slots__ = ("__weakref__", "kept", "unset")


class Finalized:
    def __del__(self):
        pass


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.extra = make()
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def closure(captured):
    return lambda *_: captured is None or None


def generator():
    local = make()
    try:
        yield
    finally:
        del local


async def coroutine(argument):
    return argument


def wait(started):
    _local = make()
    started.set()
    threading.Event().wait()


def train():
    for _ in range(3):
        model(make((4, 8))).sum().backward()
        if optimizer:
            optimizer.step()


def overflow():
    _batch = make(1 << 20)
    make(1 << 40)


def build():
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU()).cuda()
    # Making an optimizer imports half of PyTorch again.
    return model, "--optimizer" in sys.argv and torch.optim.SGD(model.parameters(), 1, momentum=0.9)


model, optimizer = build()
train()
del model, optimizer
gc.collect()
gc.disable()
libraries = hide_libraries()

model, optimizer = build()
if "--torch-history" in sys.argv:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=64)
train()
model[0].register_forward_hook(closure(make()))
losses = [model(make((4, 8))).sum() for _ in range(5)]
leaf = make(requires_grad=True)
leaf.register_hook(closure(make()))
with torch.autograd.graph.saved_tensors_hooks(lambda x: [x.detach()], lambda x: x[0]):
    packed = leaf.sin()
slotted, finalized, local = Slotted(), Finalized(), threading.local()
slotted.kept, finalized.kept, local.kept = make(), make(), make()
suspended = generator()
next(suspended)
variable = contextvars.ContextVar("variable")
variable.set(make())
cached = functools.lru_cache(lambda key: make())
cached(1)
array = numpy.empty(2, dtype=object)
array[0] = [make()]
future = torch.futures.Future()
future.set_result(make())
held = {
    "é→\n": (make(), {make()}, frozenset([make()])),
    (1, 2.5, None, b"key"): collections.deque([make(), make(1 << 20)[:4]]),
    1 << 70: collections.OrderedDict(a=make(), b=collections.defaultdict(list, c=[make()])),
    "calls": [functools.partial(print, make()), coroutine(make()), iter([make()]), make().add],
    "graphs": [Doubled.apply(leaf), (leaf * 2)[1:].mul_(leaf[1:]), torch.cat([leaf, leaf]).exp()],
    "native": [make().untyped_storage(), torch.utils.dlpack.to_dlpack(make())],
    "weak": weakref.WeakKeyDictionary({slotted: make()}),
    "space": types.SimpleNamespace(a=make(), b=types.MappingProxyType({"c": make()})),
}
pinned = torch.empty(1 << 12, pin_memory=True)
garbage = Slotted()
garbage.kept = [garbage, make()]
del garbage
with torch.cuda.stream(torch.cuda.Stream()):
    sizes = [make(1 << bits) for bits in range(8, 24, 2)]
del sizes[::2]
started = threading.Event()
threading.Thread(target=wait, args=[started], daemon=True).start()
started.wait()

with torch.autocast("cuda"):
    model(make((4, 8)))
    try:
        overflow()
    except torch.cuda.OutOfMemoryError:
        empty_libraries_and_wait()
