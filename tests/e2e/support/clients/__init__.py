"""Clients for what is not the JSON API: E2B, MCP, tools, previews and WebSockets."""
