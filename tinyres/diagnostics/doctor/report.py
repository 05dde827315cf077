"""What the doctor returns: plain data that prints well."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

Fault = tuple[str, str, str, str]  # a Finding's fields after the code
Faults = Iterator[Fault]  # what a check yields. Only the first is asked for, so it ends there
PLACES = "input", "output", "target", "loss", "optimizer", "model"


@dataclass(frozen=True)
class Finding:
    """One fault: what it is, where it is, how it shows, why it harms, and what to change."""

    code: str  # such as "dead-units"; docs/troubleshooting.md lists them all
    layer: str  # a module's name, or "input", "target", "loss" or "optimizer"
    evidence: str
    cause: str
    fix: str
    place: str = ""  # the same for a reader, such as "layer 3 (fc)"

    @property
    def title(self) -> str:
        article = "the " * (self.layer in PLACES)
        return f"{self.code}, in {article}{self.place or self.layer}"

    def following(self, root: "Finding") -> "Finding":
        """As a consequence of that one. What the reader has just been told is not said again."""
        shown = "The evidence is the same." if self.evidence == root.evidence else self.evidence
        cause = f"This follows from {root.code}."
        return replace(self, evidence=shown, cause=cause, fix="See above.")

    def __str__(self) -> str:
        texts = f"{self.cause} {self.evidence}", f"Fix: {self.fix}"
        return "\n".join([_wrap(self.title), *(_wrap(text, "  ") for text in texts)])


@dataclass(frozen=True, repr=False)
class Report:
    """The findings, root causes first, and notes on what was and was not examined."""

    findings: list[Finding]
    notes: list[str] = field(default_factory=list)
    cut_short: bool = False  # the trial runs used up their work before they had an answer

    def __repr__(self) -> str:
        parts = [str(finding) for finding in self.findings] or ["No fault found."]
        return "\n\n".join([*parts, _wrap(" ".join(self.notes))]).rstrip()


@dataclass(frozen=True)
class Progress:
    """How far the doctor has come. The findings so far keep their places in the report."""

    doing: str
    done: int
    total: int
    findings: list[Finding]


def first_of(found: Faults | Fault | None) -> Fault | None:
    """In place of yielding, a check may return its one fault, or None.

    One that decides inside a `with` block does so, as a yield would leave that block open.
    """
    return next(found, None) if isinstance(found, Iterator) else found


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: list[str], most: int = 8) -> str:
    *first, last = names[:most] + [f"{len(names) - most} more"] * (len(names) > most) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.indent(textwrap.fill(text, 79 - len(indent), break_on_hyphens=False), indent)
