"""Commands that leave this screen: for the shell, for another conversation, or for good."""

import asyncio

from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import one_line
from tui_agent.engine import ConversationRow
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.commands.proof import split_until
from tui_agent.ui.dialogs.basic import Prompt
from tui_agent.ui.dialogs.dashboard import Dashboard
from tui_agent.ui.dialogs.lists import Item

_LISTED_SESSIONS = 8


class HostCommands(Commands):
    @action("quit", "Quit; asks first if work is under way", key="ctrl+d")
    async def quit(self, _: str) -> None:
        work = ["A turn is running."] if self.engine.status.busy else []
        for session in self.engine.sessions.live[:_LISTED_SESSIONS]:
            work.append(f"Session {session.id} is live: {one_line(session.command, 70)}")
        if not work:
            self.app.exit()
            return
        choices = [Item("end", "End it", "with all its processes"), Item("stay", "Stay")]
        if self.hosting.can_detach:
            choices.insert(0, Item("keep", "Keep it running", "`tui-agent -c` comes back to it"))
        exiting = asyncio.create_task(self._exit_when_done())
        try:
            choice = await self.pick("Quit, with work under way?", choices, note="\n".join(work))
        finally:
            exiting.cancel()
        if choice == "keep":
            self.hosting.detach()
        elif choice == "end":
            self.app.exit()

    @action("new", "Start a new conversation")
    async def new(self, _: str) -> None:
        await self.hosting.go_to(None)

    @action("resume", "Go on with an earlier conversation")
    async def resume(self, conversation: str) -> None:
        await self._choose("Resume a conversation", conversation, with_this_one=False)

    @action("conversations", "See how each task stands; open, review or merge one", key="f6")
    async def conversations(self, conversation: str) -> None:
        await self._choose("Conversations", conversation, with_this_one=True)

    @action("worktree", "Start a task in a git worktree; name its branch, then the task")
    async def worktree(self, given: str) -> None:
        text: str | None = given.strip()
        if not text:
            text = await self.app.push_screen_wait(Prompt("The worktree's branch"))
        if not text:
            return
        name, *task = text.split(maxsplit=1)
        self.main_view.flash(f"Making the worktree {one_line(name, 40)}")
        try:
            opening = "".join(task)
            if not opening.startswith(("/", "!")) and split_until(opening)[1]:
                opening = f"/goal {opening}"
            await self.hosting.open_worktree(name, opening)
        except AgentError:
            if task:
                self.main_view.composer.restore([f"/worktree {text}"])
            raise
        finally:
            self.main_view.flash("")

    @action("merge", "Merge this worktree, or the one named, if its check passes")
    async def merge(self, given: str) -> None:
        name, until = split_until(given)
        if name:
            task = await self._conversation_in(name)
            if task != self.engine.status.conversation:
                await self.hosting.go_to(task, f"/merge {given.strip().removeprefix(name)}")
                return
        await self.engine.let_turn_end()
        self.engine.start_merge(until, hand_over=True)
        self.main_view.show_latest()

    @action("detach", "Go back to the shell, and leave the work running")
    def detach(self, _: str) -> None:
        self.hosting.detach()

    @action("restart", "Go on in a new process, as after an upgrade")
    def restart(self, _: str) -> None:
        self.hosting.restart()

    async def _exit_when_done(self) -> None:
        """A turn that was only just ending leaves nothing to ask about."""
        await self.engine.idle()
        if not self.engine.sessions.live:
            self.app.exit()

    async def _choose(self, title: str, given: str, with_this_one: bool) -> None:
        rows = await self._rows(with_this_one)
        if not rows:
            raise AgentError("This workspace has no other conversation.")
        if given and given not in (row.id for row in rows):
            raise AgentError(f"This workspace has no other conversation {given}.")
        if given:
            await self.hosting.go_to(given)
            return

        async def next_rows() -> list[ConversationRow]:
            await self.hosting.wait_for_news()
            return await self._rows(with_this_one)

        here = self.engine.status.conversation
        dashboard = Dashboard(self.appearance, title, rows, here, next_rows)
        if choice := await self.app.push_screen_wait(dashboard):
            conversation, command = choice
            if command and conversation == here:
                name, _, argument = command.removeprefix("/").partition(" ")
                self.main_view.perform(name, argument)
            else:
                await self.hosting.go_to(conversation, command)

    async def _conversation_in(self, worktree: str) -> str:
        rows = await self.hosting.conversations()
        here = [row.checkout for row in rows if row.id == self.engine.status.conversation]
        for row in rows:
            if row.worktree == worktree and row.checkout in here:
                return row.id
        raise AgentError(f"No conversation has worked in a worktree named {one_line(worktree)}.")

    async def _rows(self, with_this_one: bool) -> list[ConversationRow]:
        here = self.engine.status.conversation
        return [
            row for row in await self.hosting.conversations() if with_this_one or row.id != here
        ]
