"""Gateway: the verbs over HTTP and MCP, and the observatory page."""
