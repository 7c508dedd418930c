"""A few of the verbs as MCP tools, for either transport."""
