"""The one door through which every front end drives the agent, and the types that pass it."""

from tui_agent.changes.review import ChangedFile
from tui_agent.changes.rollback import Item as UndoItem
from tui_agent.conversation.incoming.attachments import mention
from tui_agent.conversation.incoming.inbox import Enclosures
from tui_agent.conversation.proof.reviewer import Subject
from tui_agent.conversation.proof.words import (
    finding_heading,
    finding_words,
    tests_words,
    verdict_words,
)
from tui_agent.conversation.undo.manager import Review, UndoPlan
from tui_agent.engine.engine import Engine
from tui_agent.engine.events import (
    ApprovalsChanged,
    ConversationLoaded,
    EngineEvent,
    McpChanged,
    StatusChanged,
    UserCommandEnded,
    UserCommandStarted,
)
from tui_agent.engine.launch import open_engine
from tui_agent.engine.models import no_model
from tui_agent.engine.options import LaunchOptions, stored_conversations
from tui_agent.engine.overview import ConversationRow, Overview, overviews
from tui_agent.engine.status import Activity, Status, early_end_words
from tui_agent.history.database import ConversationSummary
from tui_agent.history.entries import (
    ChangeSummary,
    FilesChanged,
    Finding,
    Goal,
    JobRecord,
    PlanStep,
    Proof,
    ReviewRecord,
    Scope,
    TurnSummary,
)
from tui_agent.history.spans import RewindPoint
from tui_agent.mcp.servers import ServerStatus
from tui_agent.permissions.approvals import Answer, Approval, Question
from tui_agent.permissions.policy import Grant
from tui_agent.settings.config import Mode
from tui_agent.tools.events import CallAttached, PlanUpdated, ScriptOpened
from tui_agent.tools.toolbox import CallWords, Describe, result_output
from tui_agent.worktrees.merge import MergeEnd

__all__ = [
    "Activity",
    "Answer",
    "Approval",
    "ApprovalsChanged",
    "CallAttached",
    "CallWords",
    "ChangeSummary",
    "ChangedFile",
    "ConversationLoaded",
    "ConversationRow",
    "ConversationSummary",
    "Describe",
    "Enclosures",
    "Engine",
    "EngineEvent",
    "FilesChanged",
    "Finding",
    "Goal",
    "Grant",
    "JobRecord",
    "LaunchOptions",
    "McpChanged",
    "MergeEnd",
    "Mode",
    "Overview",
    "PlanStep",
    "PlanUpdated",
    "Proof",
    "Question",
    "Review",
    "ReviewRecord",
    "RewindPoint",
    "Scope",
    "ScriptOpened",
    "ServerStatus",
    "Status",
    "StatusChanged",
    "Subject",
    "TurnSummary",
    "UndoItem",
    "UndoPlan",
    "UserCommandEnded",
    "UserCommandStarted",
    "early_end_words",
    "finding_heading",
    "finding_words",
    "mention",
    "no_model",
    "open_engine",
    "overviews",
    "result_output",
    "stored_conversations",
    "tests_words",
    "verdict_words",
]
