#!/bin/sh
# ask_with_curl.sh ID: exits with 0 only if a person approves. It needs nothing but curl, and
# BRIDGE_SERVER and BRIDGE_TOKEN from `tokens add NAME --can ask`.
set -eu
id=$1
ask='{"id": "'$id'", "text": "Deploy 1.4?", "command": "make deploy", "expires_in": 3600, "wait": 20}'

# Each request repeats the whole ask, so the decision is for this text and no other.
# The token goes in by standard input, since any account can read a process's arguments.
while true; do
    reply=$(echo "Authorization: Bearer $BRIDGE_TOKEN" |
        curl --silent --show-error --fail --max-time 30 --retry 10 --retry-all-errors --retry-delay 2 \
            --header @- --data "$ask" "$BRIDGE_SERVER/api/v1/asks")
    case $reply in
    *'"state":"waiting"'*) ;;
    *'"state":"approved"'*) exit 0 ;;
    *) echo "$reply" >&2 && exit 1 ;;
    esac
done
