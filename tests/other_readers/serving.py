"""What the readers in Python share: the lines that they take and print."""

import hashlib
import json
import math
import os
import resource
import sys

#: Of a dataset with more elements than this, only a corner is read.
MOST = 1 << 22
#: The attribute that lists a scale's users, in an order that means nothing.
UNORDERED = "REFERENCE_LIST"


def corner(shape):
    return shape if math.prod(shape) <= MOST else tuple(min(length, 16) for length in shape)


def meaningful(attributes):
    """netCDF-C leaves a dimension's id on some variables that are no scale, and never reads it there."""
    return [name for name in attributes if name != "_Netcdf4Dimid" or "CLASS" in attributes]


def brief(value):
    text = repr(value)
    return text if len(text) <= 200 else f"{text[:100]} {hashlib.sha1(text.encode()).hexdigest()}"


def tell(path, question, call, show=brief):
    """Prints what a call gives or raises. It returns the former, or `None`."""
    try:
        value = call()
        fact = [show(value), None]
    except Exception as error:
        value, fact = None, [None, repr(error)]
    print(json.dumps([path, question, *fact]), flush=True)
    return value


def serve(read):
    """Reads each file in a process of its own, which may crash, and need not close anything."""
    for line in sys.stdin:
        if not os.fork():
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 31, 1 << 31))
            resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
            read(line.removesuffix("\n"))
            os._exit(0)
        if status := os.wait()[1]:
            print(json.dumps(["/", "the rest", None, f"the reader ended with status {status}"]))
        print(flush=True)
