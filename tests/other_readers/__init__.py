"""What netCDF-Java, pyfive and HDF5 1.8 read in a file.

Each reader is a program that takes paths on its input, a line each. For a file it prints facts, a line
each, and then an empty line. A fact is a JSON list: an object's path, a question, the answer and the failure.
"""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

from conftest import ROOT
from processes import PATIENCE

HERE = Path(__file__).parent
JAVA = ROOT / ".oracles" / "java"
OLDEST = ROOT / ".oracles" / "oldest"
PROGRAMS = {
    "netCDF-Java": [
        JAVA / "bin" / "java",
        *["-Xmx1g", "-Xss256k", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"],
        *["-cp", JAVA / "lib" / "java" / "toolsUI.jar", HERE / "WithJava.java"],
    ],
    "pyfive": [sys.executable, HERE / "with_pyfive.py"],
    "HDF5 1.8": [sys.executable, HERE / "with_hdf5.py", OLDEST / "lib"],
}


class Failure(str):
    """What a reader said in place of an answer."""


class Reader:
    """One of the programs. It serves many files, and starts again after one that it dies of."""

    def __init__(self, name):
        self.name, self.process = name, None

    def ask(self, path):
        if not self.process:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(PROGRAMS[self.name], bufsize=0, **pipes)
        self.process.stdin.write(os.fsencode(path) + b"\n")

    def answer(self):
        """The facts, by object and question."""
        text, facts = bytearray(), {}
        while not text.endswith(b"\n\n"):
            ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            if not (more := ready and self.process.stdout.read(1 << 16)):
                facts["/", "the rest"] = Failure("the reader died" if ready else "the reader hangs")
                self.stop()
                break
            text += more
        for line in filter(None, text.split(b"\n")[:-1]):
            path, question, answer, failure = json.loads(line)
            facts[path, question] = answer if failure is None else Failure(failure)
        return facts

    def stop(self):
        if self.process:
            with self.process:
                self.process.kill()
        self.process = None


#: They start when first asked, and end with their input.
READERS = [Reader(name) for name in PROGRAMS]


def read(path):
    """Each reader's facts, by its name."""
    for reader in READERS:
        reader.ask(path)
    facts = {reader.name: reader.answer() for reader in READERS}
    # The other two give some values as addresses, which differ between files that hold the same.
    java, pyfive = facts["netCDF-Java"], facts["pyfive"]
    for (path, question), answer in facts["HDF5 1.8"].items():
        if answer is True:
            question, in_java = question.removeprefix("addresses in "), path.replace(" ", "_")
            if not java.get((in_java, "type" if question == "values" else question), "").startswith("String"):
                mask(java, in_java, question)
            if question == "values":
                mask(java, in_java, "attribute _FillValue")
                mask(pyfive, path, "fill value")
                if "|V8" in pyfive.get((path, "values"), ""):
                    mask(pyfive, path, "values")
    return facts


def mask(facts, *key):
    if key in facts and not isinstance(facts[key], Failure):
        facts[key] = "addresses"


def answered(facts):
    return {key: answer for key, answer in facts.items() if not isinstance(answer, Failure)}


def differences(found, expected):
    """Where a reader, having answered for one file, fails or answers otherwise for another."""
    lines = []
    for (path, question), answer in answered(expected).items():
        other = found.get((path, question), found.get((path, "kind"), found.get(("/", "kind"))))
        if other != answer and question != "attribute _NCProperties":  # That names the library that wrote.
            lines.append(f"{path}: {question}: {other!r:.500}, not {answer!r:.500}")
    return lines


def assert_read_alike(found, expected, beyond=None):
    """`beyond` names, for a reader, the objects that it may fail at in the stock library's file."""
    lines = []
    for reader, facts in expected.items():
        failures = {path: answer for (path, _), answer in facts.items() if isinstance(answer, Failure)}
        assert failures.keys() <= set((beyond or {}).get(reader, [])), f"{reader}: {failures}"
        assert any(question == "values" for _, question in answered(facts)), reader
        lines += [f"{reader}: {line}" for line in differences(found[reader], facts)[:4]]
    assert not lines, "\n".join(lines)
