// Installed by `interrupt-bridge install-opencode-plugin`. Delete this file to turn it off.
export const SubagentsInForeground = async ({ client }) => {
  const read = async (id) => (await client.session.get({ path: { id }, throwOnError: true })).data
  return {
    // A disabled agent does nothing, but shows the connector that this plugin is loaded.
    config: async (config) => {
      config.agent = { ...config.agent, [$MARKER]: { disable: true, description: $VERSION } }
    },
    // OpenCode awaits this before a subagent's turn reads its rules. Only denials are added, and
    // only to the subagent's session, so the parent's rules stay as its operator wrote them.
    "chat.message": async ({ sessionID }) => {
      const session = await read(sessionID)
      if (!session.parentID) return
      const mark = (await read(session.parentID)).metadata?.[$MARKER]
      if (!mark) return
      const hidden = mark.hide ?? $HIDDEN
      const permission = hidden.map((name) => ({ permission: name, pattern: "*", action: "deny" }))
      await client.session.update({
        path: { id: sessionID },
        body: { permission },
        throwOnError: true,
      })
    },
    // OpenCode would run a subagent's background bash call in the foreground, and say nothing.
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (tool !== $SHELL || ![true, "true"].includes(args?.run_in_background)) return
      if ((await read(sessionID)).parentID) throw new Error($REFUSAL)
    },
  }
}
