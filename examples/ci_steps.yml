# Steps for a GitHub Actions job that has `interrupt-bridge` installed. The secret comes from
# `tokens add ci --can ask`. If the job is run again, it finds the same prompt, or its decision.
- name: Wait for approval
  env:
    BRIDGE_SERVER: ${{ vars.BRIDGE_SERVER }}
    BRIDGE_TOKEN: ${{ secrets.BRIDGE_TOKEN }}
  run: |
    interrupt-bridge ask "Deploy $GITHUB_SHA of $GITHUB_REPOSITORY?" --command "make deploy" \
      --id "$GITHUB_RUN_ID-$GITHUB_JOB" --expires-in 1h
- name: Deploy
  run: make deploy
