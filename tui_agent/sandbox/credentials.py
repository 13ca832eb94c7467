"""Where tools keep credentials and histories in the user's home."""

import os
from collections.abc import Iterable

# These are hidden. Their values are masked too, since no sandbox hides them in full mode.
CREDENTIAL_FILES = """
    .aws/credentials .azure/accessTokens.json .docker/config.json .kube/config .netrc
    .git-credentials .config/git/credentials .config/gh/hosts.yml .config/hub
    .config/glab-cli/config.yml .config/gcloud/application_default_credentials.json .boto .s3cfg
    .config/rclone/rclone.conf .config/doctl/config.yaml .fly/config.yml .databrickscfg
    .terraform.d/credentials.tfrc.json .terraformrc .pulumi/credentials.json .vault-token
    .config/netlify/config.json .local/share/com.vercel.cli/auth.json .sentryclirc
    .config/configstore/firebase-tools.json .config/.wrangler/config/default.toml
    .config/stripe/config.toml .config/containers/auth.json .config/ngrok/ngrok.yml
    .config/sops/age/keys.txt .pypirc .cargo/credentials.toml .cargo/credentials .gem/credentials
    .pgpass .pg_service.conf .my.cnf .mylogin.cnf .dbt/profiles.yml .snowsql/config
    .cache/huggingface/token .cache/huggingface/stored_tokens .kaggle/kaggle.json .msmtprc
    .claude.json .claude/.claude.json .claude/.credentials.json .codex/auth.json .pi/agent/auth.json
    .gemini/oauth_creds.json .local/share/opencode/auth.json .cursor/mcp.json .aider.conf.yml
    .config/github-copilot/apps.json .config/github-copilot/hosts.json
""".split()

# A package manager needs these to find the user's registry, so they are masked and not hidden.
REGISTRY_FILES = """
    .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .config/pip/pip.conf .pip/pip.conf
    .config/uv/uv.toml .config/pypoetry/auth.toml .condarc .m2/settings.xml
    .gradle/gradle.properties .bundle/config .config/composer/auth.json .composer/auth.json
    .nuget/NuGet/NuGet.Config .claude/settings.json .codex/config.toml
""".split()

_FOLDERS = """
    .ssh .aws .azure .gnupg .kube .docker .oci .password-store .config/gh .config/gcloud .config/op
    .local/share/keyrings .git-credential-cache .1password .colima .lima .orbstack .Xauthority
    Library/Keychains
""".split()

_HISTORIES = """
    .bash_history .zsh_history .zhistory .histfile .local/share/fish/fish_history
    .local/share/atuin .python_history .node_repl_history .psql_history .mysql_history
    .sqlite_history .rediscli_history .irb_history .viminfo .lesshst .claude/history.jsonl
    .claude/projects .claude/backups .claude/shell-snapshots .claude/file-history
    .claude.json.backup .codex/history.jsonl .codex/sessions .pi/agent/sessions .gemini/tmp
""".split()

_BROWSERS = """
    .mozilla .config/mozilla .librewolf .thunderbird .config/google-chrome .config/chromium
    .config/BraveSoftware .config/microsoft-edge .config/vivaldi .config/opera snap/firefox
    snap/chromium .var/app
""".split()

HIDDEN_IN_HOME = [
    *_FOLDERS,
    *(name for name in CREDENTIAL_FILES if not name.startswith(tuple(f"{x}/" for x in _FOLDERS))),
    *_HISTORIES,
    *_BROWSERS,
]

# The variables that move a folder out of its usual place.
_MOVED_BY = {
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
    ".cache/": "XDG_CACHE_HOME",
    ".claude/": "CLAUDE_CONFIG_DIR",
    ".codex/": "CODEX_HOME",
    ".cargo/": "CARGO_HOME",
}


def places_of(names: Iterable[str]) -> list[str]:
    """Gives the path of each name in the home folder, and any other that a variable gives it."""
    home = os.path.expanduser("~")
    places = []
    for name in names:
        places.append(os.path.join(home, name))
        for start, variable in _MOVED_BY.items():
            if name.startswith(start) and (folder := os.environ.get(variable)):
                places.append(os.path.join(os.path.abspath(folder), name.removeprefix(start)))
    return list(dict.fromkeys(places))
