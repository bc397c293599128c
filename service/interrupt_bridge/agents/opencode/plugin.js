// Installed by `interrupt-bridge install-opencode-plugin`. Delete this file to turn it off.
// OpenCode would run a subagent's background bash call in the foreground, and say nothing.
export const SubagentsInForeground = async ({ client }) => ({
  // A disabled agent does nothing, but shows the connector that this plugin is loaded.
  config: async (config) => {
    config.agent = { ...config.agent, [$MARKER]: { disable: true } }
  },
  "tool.execute.before": async ({ tool, sessionID }, { args }) => {
    if (tool !== $SHELL || ![true, "true"].includes(args?.run_in_background)) return
    const session = await client.session.get({ path: { id: sessionID }, throwOnError: true })
    if (session.data.parentID) throw new Error($REFUSAL)
  },
})
