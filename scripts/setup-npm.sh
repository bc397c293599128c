#!/bin/sh
# setup-npm.sh NAME...: installs these pinned packages into .tools/, for the tests and the linter.
# Without npm, what needs them is skipped.
set -eu
cd "$(dirname "$0")/.."

command -v npm >/dev/null || exit 0

for name; do
    case $name in
    opencode) package=opencode-ai@1.19.5 ;;
    reasonix) package=reasonix@1.38.11 ;;
    gemini) package=@google/gemini-cli@0.72.0 ;;
    codex-acp) package=@agentclientprotocol/codex-acp@2.13.0 ;;
    qwen) package=@qwen-code/qwen-code@0.24.4 ;;
    copilot) package=@github/copilot@1.0.102 ;;
    claude-acp) package=@agentclientprotocol/claude-agent-acp@0.101.0 ;;
    claude-code) package=@anthropic-ai/claude-code@2.1.358 ;;
    codex) package=@openai/codex@0.177.3 ;;
    axe) package=axe-core@4.14.1 ;;
    biome) package=@biomejs/biome@2.6.11 ;;
    esac
    folder=.tools/$name
    [ "$(cat "$folder/version" 2>/dev/null)" = "$package" ] && continue
    echo "Installing $package into $folder"
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --loglevel error "$package"
    echo "$package" >"$folder/version"
done
