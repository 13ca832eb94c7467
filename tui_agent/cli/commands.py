"""The commands. Each imports only what it needs, to start quickly."""

from collections.abc import Callable, Iterator
from typing import Any

import click

from tui_agent.agent.flags import Flags
from tui_agent.base.version import VERSION
from tui_agent.cli import completion
from tui_agent.cli.shared_options import (
    ACCESS,
    AGENT,
    JSON_EVENTS,
    MODEL,
    THEME,
    UNTIL,
    WORKSPACE,
    Command,
    not_blank,
    options,
)

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
SUBCOMMANDS: list[click.Command] = []  # in the order of the help


def _subcommand(name: str, summary: str) -> Callable[[Command], click.Command]:
    """Declares a subcommand, with its line in the app's help."""

    def declare(function: Command) -> click.Command:
        command = click.command(name, short_help=summary, context_settings=_SETTINGS)(function)
        SUBCOMMANDS.append(command)
        return command

    return declare


@_subcommand("run", "Work without the screen, and print the final reply.")
@click.argument("prompt", nargs=-1, required=True)
@options(*AGENT, UNTIL)
@click.option(
    "--output-schema",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A JSON Schema that the final reply must fit.",
)
@JSON_EVENTS
@click.option("--keep-sessions", is_flag=True, help="Leave live sessions running afterwards.")
def run(prompt: tuple[str, ...], as_json: bool, keep_sessions: bool, **flags: Any) -> int:
    """Works on PROMPT without the screen; - reads it from stdin.

    What would need approval is denied.
    """
    if keep_sessions:
        from tui_agent.cli.screen import run_keeping_sessions

        return run_keeping_sessions(Flags(**flags), " ".join(prompt), as_json)

    from tui_agent.cli.headless import run_headless

    return run_headless(Flags(**flags), " ".join(prompt), as_json)


@_subcommand("review", "Have a fresh agent review a change, and try its findings.")
@click.option("--uncommitted", is_flag=True, help="Review what is not committed.")
@click.option("--base", metavar="BRANCH", callback=not_blank, help="Review since this branch.")
@click.option("--commit", metavar="SHA", callback=not_blank, help="Review this one commit.")
@JSON_EVENTS
@options(*AGENT)
def review(
    uncommitted: bool, base: str | None, commit: str | None, as_json: bool, **flags: Any
) -> int:
    """Has a fresh, read-only agent review a change: by default, all of this branch's."""
    if sum(map(bool, (uncommitted, base, commit))) > 1:
        raise click.UsageError("Give only one of --uncommitted, --base and --commit.")

    from tui_agent.cli.headless import review_headless
    from tui_agent.engine import Subject

    subject = Subject("branch", "HEAD" if uncommitted else base or "", commit or "")
    return review_headless(Flags(**flags), subject, as_json)


@_subcommand("merge", "Merge a worktree, if its check passes on the result.")
@click.argument("worktree", metavar="NAME", shell_complete=completion.worktrees)
@click.option("--until", metavar="COMMAND", callback=not_blank, help="The check that must pass.")
@options(WORKSPACE, *ACCESS)
def merge(until: str | None, **flags: Any) -> int:
    """Merges the worktree NAME into this checkout's branch, if the check passes on the result.

    The check is --until, or else the task's goal, or else the configured checks.
    """
    from tui_agent.cli.merge import merge_worktree

    return merge_worktree(Flags(**flags), until or "")


@_subcommand("demo", "Take a tour, with a scripted model and no key.")
@THEME
def demo(**flags: Any) -> int:
    """A tour in a temporary workspace.

    The model is scripted; the terminals, scripts and edits are real.
    """
    from tui_agent.cli.screen import open_tour

    return open_tour(Flags(**flags))


@_subcommand("list", "List this workspace's conversations.")
@WORKSPACE
@click.option("--all", "everywhere", is_flag=True, help="Cover every workspace.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def list_conversations(everywhere: bool, as_json: bool, **flags: Any) -> int:
    """Lists this workspace's conversations: those that are running, then the newest first."""
    from tui_agent.cli.history import print_list

    return print_list(Flags(**flags).workspace, everywhere, as_json)


@_subcommand("stop", "End a conversation that is running.")
@click.argument("conversation", metavar="ID", shell_complete=completion.running_conversations)
@WORKSPACE
def stop(conversation: str, **_: Any) -> int:
    """Ends a running conversation's turn and processes."""
    from tui_agent.cli.screen import stop_conversation

    return stop_conversation(conversation)


@_subcommand("export", "Print a conversation as Markdown.")
@click.argument("conversation", metavar="ID", shell_complete=completion.conversations)
@WORKSPACE
def export(conversation: str, **_: Any) -> int:
    """Prints a conversation as Markdown."""
    from tui_agent.cli.history import print_export

    return print_export(conversation)


@_subcommand("prune", "Free the checkpoints of conversations that are not running.")
@click.option(
    "--older-than",
    metavar="DAYS",
    type=click.FloatRange(min=0),
    default=0,
    help="Keep those of conversations that were used since then.",
)
def prune(older_than: float) -> int:
    """Frees the checkpoints of conversations that are not running. Their messages stay."""
    from tui_agent.cli.prune import prune_checkpoints

    return prune_checkpoints(older_than)


@_subcommand("doctor", "Show the model, config, sandbox and tokenizer in use.")
@options(*MODEL)
@click.option("--live", is_flag=True, help="Also try the model, with a few real requests.")
def doctor(live: bool, **flags: Any) -> int:
    """Shows the model, config, sandbox and tokenizer in use, and how to mend what is missing."""
    from tui_agent.cli.doctor.report import examine

    return examine(Flags(**flags), live)


@_subcommand("login", "Sign in to chatgpt, openrouter or an MCP server.")
@click.argument("name", required=False)
@click.option("--new-account", is_flag=True, help="Use another ChatGPT account than before.")
@WORKSPACE
def login(name: str | None, new_account: bool, **flags: Any) -> int:
    """Signs in to NAME, such as chatgpt or openrouter, through the browser."""
    from tui_agent.cli.login import log_in

    return log_in(name, Flags(**flags).workspace, new_account)


@_subcommand("logout", "Sign out of one of those.")
@click.argument("name", required=False)
@WORKSPACE
def logout(name: str | None, **flags: Any) -> int:
    """Signs out of NAME, and deletes what was stored for it."""
    from tui_agent.cli.login import log_out

    return log_out(name, Flags(**flags).workspace)


@_subcommand("acp", "Serve an editor, with the Agent Client Protocol.")
@options(*AGENT)
@click.option("--set-up", is_flag=True, hidden=True)  # which an editor adds, to sign the user in
def acp(set_up: bool, **flags: Any) -> int:
    """Serves an editor, with the Agent Client Protocol on stdin and stdout."""
    if set_up:
        from tui_agent.cli.screen import open_screen

        return open_screen(Flags(**flags), "")
    from tui_agent.cli.acp import serve_editor

    return serve_editor(Flags(**flags))


@_subcommand("completion", "Print the completion script for bash, zsh or fish.")
@click.argument("shell", type=click.Choice(completion.SHELLS))
def print_completion(shell: str) -> int:
    """Prints the script that completes this command in a shell."""
    print(completion.script(shell))
    return 0


def _listing() -> str:
    """Lists the subcommands. The first line keeps click from wrapping them as a paragraph."""
    rows = []
    for command in SUBCOMMANDS:
        needed = [each.human_readable_name for each in command.params if each.required]
        rows.append(f"  {' '.join([str(command.name), *needed]):<18}{command.short_help}")
    return "\n".join(["\b", "Commands:", *rows])


@completion.offering
def _command_names(context: click.Context) -> Iterator[tuple[str, str]]:
    if not context.params.get("prompt"):
        for command in SUBCOMMANDS:
            yield command.name or "", command.short_help or ""


@click.command(context_settings=_SETTINGS, epilog=_listing())
@click.argument("prompt", nargs=-1, shell_complete=_command_names)
@options(*AGENT, UNTIL)
@click.option("--background", is_flag=True, help="Start with no screen, and print the id.")
# A host adds this when it switches: its flags are for a new host, and not for one that runs.
@click.option("--inherited", is_flag=True, hidden=True)
@click.version_option(VERSION, "--version", message="tui-agent %(version)s")
def app(prompt: tuple[str, ...], background: bool, **flags: Any) -> int:
    """A coding agent in your terminal.

    It opens in the current folder, and starts on PROMPT if given.
    """
    from tui_agent.cli.screen import open_screen, start_in_background

    if background:
        return start_in_background(Flags(**flags), " ".join(prompt))
    return open_screen(Flags(**flags), " ".join(prompt))
