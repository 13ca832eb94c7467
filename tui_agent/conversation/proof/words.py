"""Puts a verdict and a review's findings into words, for every front end."""

from collections.abc import Sequence

from tui_agent.base.text.markdown import fenced
from tui_agent.base.text.words import first_of
from tui_agent.history.entries import CheckRecord, Finding, Proof

_MOST_NAMED = 3
_REPRODUCED = {True: "reproduced", False: "not reproduced", None: "not tried"}


def verdict_words(proof: Proof) -> str:
    """Says which checks ran and how they ended. It is empty if there is no verdict."""
    checks = proof.checks
    match proof.verdict:
        case "passed":
            return f"Passed: {_commands(checks)}"
        case "failed":
            failed = [each for each in checks if each.exit_code]
            later = "" if all(each.fresh for each in failed) else ", before the last edit"
            return f"Failed{later}: {_commands(failed)}"
        case "stale":
            stale = [each for each in checks if not each.fresh]
            return (
                f"Stale: {_some(proof.changed_since) or 'files'} changed after {_commands(stale)}"
            )
        case "unchecked" if checks:
            hidden = [each for each in checks if each.exit_code is None]
            return f"Not checked: no exit code from {_commands(hidden)}"
    return "Not checked" if proof.verdict else ""


def tests_words(proof: Proof) -> str:
    return f"Tests edited: {_some(proof.tests_changed)}" if proof.tests_changed else ""


def finding_heading(finding: Finding) -> str:
    place = f"{finding.path}:{finding.line}" if finding.line else finding.path
    return f"P{finding.priority} {finding.title} ({place}; {_REPRODUCED[finding.reproduced]})"


def finding_words(finding: Finding) -> str:
    """Gives a whole finding, as Markdown."""
    parts = [finding_heading(finding), finding.body.strip()]
    if finding.repro:
        parts.append(fenced(finding.repro, "sh"))
    return "\n".join(filter(None, parts))


def _commands(checks: Sequence[CheckRecord]) -> str:
    return _some(list(dict.fromkeys(each.command for each in checks)))


def _some(names: Sequence[str]) -> str:
    return first_of(names, _MOST_NAMED, width=60)
